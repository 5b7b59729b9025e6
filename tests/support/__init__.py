"""What the tests build: models, DLLs, feeds and a fake machine."""

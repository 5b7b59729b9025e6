"""`run`, `check` and `fix` for several models."""

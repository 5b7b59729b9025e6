"""`run` and `check`: one module for each thing that a search can vary."""

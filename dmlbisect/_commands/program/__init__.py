"""`check` and `fix` for a whole program."""

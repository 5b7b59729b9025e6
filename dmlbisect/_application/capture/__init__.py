"""The `capture` command, which records the sessions of the user's program."""

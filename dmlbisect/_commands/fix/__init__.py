"""The `fix` command, which writes a model that is right on the user's DirectML."""

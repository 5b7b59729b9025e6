"""The commands, with one module or folder for each."""

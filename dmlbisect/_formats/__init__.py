"""The results and the files that users keep, each with its version."""

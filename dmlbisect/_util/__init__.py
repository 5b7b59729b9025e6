"""Provide the errors, files, processes, text and versions that every package needs."""

"""Runs one model under one setup, and logs what came of it."""

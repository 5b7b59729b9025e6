"""Reads, checks, perturbs and converts the user's model and its inputs."""

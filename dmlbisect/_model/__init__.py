"""The user's model and inputs."""

"""What starts a worker on this machine."""

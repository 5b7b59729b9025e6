"""What starts a Windows process on this machine."""

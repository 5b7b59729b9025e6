"""The `pin` and `unpin` commands, which put a chosen DLL into the setup of the user."""

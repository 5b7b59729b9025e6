"""Where DirectML releases come from."""

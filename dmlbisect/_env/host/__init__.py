"""Start workers on this machine, natively or through Wine."""

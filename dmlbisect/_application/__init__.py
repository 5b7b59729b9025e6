"""How a program runs its models: its options, its state, and the recording of both."""

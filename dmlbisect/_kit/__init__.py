"""The `kit` command, which packs this product for a customer, and what then runs there."""

"""The search for a cure: rewrites of the model first, and then other setups."""

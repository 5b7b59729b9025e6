"""Measurements on real DirectML. `./launch bench` runs them."""

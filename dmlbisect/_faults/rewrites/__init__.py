"""The rewrites that catalogue entries and the search for a cure share."""

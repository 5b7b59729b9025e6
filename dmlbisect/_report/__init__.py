"""Turns an answer into the result, its notes and the reports."""

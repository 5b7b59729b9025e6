"""Runs on a sandbox's Python, or on the user's, which may be as old as 3.8.

It imports only onnxruntime, NumPy and itself.
"""

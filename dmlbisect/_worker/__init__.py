"""Runs inside a sandbox, on its Python. Imports only onnxruntime, NumPy and itself."""

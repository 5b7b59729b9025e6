"""Writes the operators that onnxruntime adds to ONNX, and DirectML registers, in plain ones.

They have no function body. Each formula avoids the pattern that onnxruntime would fuse again.
"""

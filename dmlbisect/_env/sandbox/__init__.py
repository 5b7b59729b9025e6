"""Isolate an onnxruntime release, with a chosen DirectML.dll beside its capi module."""

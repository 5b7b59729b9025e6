"""An isolated onnxruntime, with a chosen DirectML.dll beside its capi module."""

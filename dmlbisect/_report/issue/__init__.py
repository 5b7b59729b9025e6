"""The report as an issue for onnxruntime's tracker."""

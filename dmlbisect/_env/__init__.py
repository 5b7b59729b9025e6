"""The releases of DirectML and onnxruntime, and the places in which they are fetched and run."""

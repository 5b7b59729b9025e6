"""Find, fetch and cache releases of DirectML and onnxruntime, and prepare hosts to run them."""

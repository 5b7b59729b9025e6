"""Records a program that calls onnxruntime's C API: C++, C#, Node, and onnxruntime-genai."""

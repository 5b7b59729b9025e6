"""The worker process. It must run on Python 3.8, with no libraries but onnxruntime and NumPy."""

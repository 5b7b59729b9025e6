"""Ways to get right outputs from a bad DLL, and the lines that apply them."""

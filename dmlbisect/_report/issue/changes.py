"""Says what each DirectML release changed, in a summary of Microsoft's release notes."""

_CHANGES = {
    "1.4.0": "The first release that applications could ship.",
    "1.4.1": "Metacommand fixes for batch normalisation of high rank and for max-pool indices.",
    "1.4.2": "Markers for the PIX profiler.",
    "1.4.3": "Faster fused activations in NHWC layout.",
    "1.5.0": "Six new operators, and builds for ARM.",
    "1.5.1": "A workaround for an Intel driver.",
    "1.6.0": "Three new operators, and wider support for eight dimensions.",
    "1.7.0": "64-bit types. Grouped convolution is known to be wrong from here to 1.8.1.",
    "1.8.0": "Four new operators, and 64-bit types for more of them.",
    "1.8.1": "Creating many operators is no longer slowed by telemetry.",
    "1.8.2": "A fix for grouped 2-D convolution.",
    "1.9.0": "Seven new operators, GELU among them. Faster GRU and int8 convolution.",
    "1.9.1": "Fixes for OneHot, for unconnected Split nodes, and for Identity at a graph's end.",
    "1.10.0": "Fixes for Mod, for 16-bit and 64-bit Cast on some GPUs, and for strided Hardmax.",
    "1.10.1": "A device can be made with a minimum feature level above 5_0.",
    "1.11.0": "Feature level 6_0, and a fix for integer convolution on some GPUs. Graphs whose "
    "Cast nodes are optimised away are known to be wrong from here to 1.12.0.",
    "1.12.0": "Multi-head attention, and Softmax fused into GEMM.",
    "1.12.1": "A fix for graphs whose Cast nodes are optimised away.",
    "1.13.0": "Six new operators, constant nodes in graphs, and Intel NPUs. Fixes for LSTM "
    "activations and padded GEMM.",
    "1.13.1": "Fixes for faults of 1.13.0 in Concat, in GEMM before Add, and in large constants.",
    "1.15.0": "int4, Fold and Unfold, and new fusions. Fixes for strided Swish, and on Intel GPUs "
    "for fp16 GEMM and pooling.",
    "1.15.1": "Faster on NPUs.",
    "1.15.5": "This comes with Windows, and in no package. No release notes are known.",
}


def change_in(release: str) -> str:
    return _CHANGES.get(release, "No release notes are known.")

"""The operator tests on which DirectML really differs. In each, ONNX's own answer is the CPU's.

docs/faults.md says what goes wrong.
"""

TRUE_DIFFERENCES = {
    "test_clip_min_greater_than_max",
    "test_dynamicquantizelinear_zero_input",
    "test_matmul_1d_1d",
    "test_matmul_4d_1d",
    "test_reduce_max_empty_set",
    "test_reduce_min_empty_set",
    "test_reduce_prod_empty_set",
    "test_resize_downsample_scales_linear_antialias",
    "test_resize_downsample_sizes_linear_antialias",
    "test_resize_downsample_sizes_linear_pytorch_half_pixel",
    "test_resize_tf_crop_and_resize",
    "test_sce_small_loss_float16_mean",
    "test_sce_small_loss_float16_none",
    "test_sce_small_loss_float16_sum",
}

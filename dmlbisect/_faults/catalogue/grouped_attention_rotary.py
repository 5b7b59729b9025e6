from ..grouped import GroupedFault, grouped_sample
from ..nodes import graph
from ..rewrites.grouped import TAKEN_APART

FAULT = GroupedFault(
    sentence="GroupQueryAttention ignores do_rotary.",
    matches=lambda node, scope: graph.attribute(node, "do_rotary") == 1,
    rewrite=TAKEN_APART,
    sample=grouped_sample(
        ", do_rotary = 1", more=", float[32, 8] cos, float[32, 8] sin", later=", cos, sin"
    ),
)

from ..grouped import GroupedFault, grouped_sample
from ..rewrites.grouped import TAKEN_APART

FAULT = GroupedFault(
    sentence="GroupQueryAttention raises if its queries, keys and values are one input.",
    effect="error",
    error="MLOperatorAuthorImpl.cpp(2818) ... 80070057",
    matches=lambda node, scope: not node.input[1],
    rewrite=TAKEN_APART,
    sample=grouped_sample(packed=True),
)

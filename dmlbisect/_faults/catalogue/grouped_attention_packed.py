from ..grouped import GroupedFault, grouped_sample

FAULT = GroupedFault(
    sentence="GroupQueryAttention raises if its queries, keys and values are one input.",
    effect="error",
    error="MLOperatorAuthorImpl.cpp(2818) ... 80070057",
    matches=lambda node, scope: not node.input[1],
    sample=grouped_sample(packed=True),
)

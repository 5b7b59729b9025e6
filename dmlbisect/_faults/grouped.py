"""What the entries about GroupQueryAttention share."""

from functools import partial

from .fault import InRuntime, KnownFault, Sample
from .plain.grouped import GROUPED_IN_PLAIN

GroupedFault = partial(
    KnownFault,
    effect="wrong",
    owner=InRuntime("DmlOperatorGroupQueryAttention.cpp", "DmlOperatorGroupQueryAttention"),
    operators=("GroupQueryAttention",),
    rewrite=GROUPED_IN_PLAIN,
    second_opinion="NumPy",
    first_runtime="1.18.0",
)


def grouped_sample(
    attributes: str = "", *, more: str = "", later: str = "", earlier: int = 0, packed: bool = False
) -> Sample:
    """Return two heads that share their keys. `more` declares the `later` inputs of the node."""
    inputs = "float[1, N, 64] q" if packed else "float[1, N, 32] q, float[1, N, 16] k"
    if earlier:
        inputs = f"float[1, 1, 32] q, float[1, 1, 16] k, float[1, 1, {earlier}, 16] past"
    past = "past, past" if earlier else ", "
    total = "p = Shape(past)  e = Gather(p, two)  t = Add(s, e)" if earlier else "t = Identity(s)"
    return Sample(f"""({inputs}{more})
        => (float[1, N, 32] y, float[1, 1, T, 16] keys, float[1, 1, T, 16] values)
        <int64[1] zero = {{0}}, int64[1] one = {{1}}{", int64[1] two = {2}" if earlier else ""}> {{
        n = Shape(q)  s = Gather(n, one)  {total}  total = Cast <to = 6> (t)
        b = Gather(n, zero)  last = Sub(t, one)  each = Expand(last, b)  lens = Cast <to = 6> (each)
        y, keys, values = com.microsoft.GroupQueryAttention
            <num_heads = 2, kv_num_heads = 1{attributes}>
            ({"q, , " if packed else "q, k, k"}, {past}, lens, total{later}) }}""")

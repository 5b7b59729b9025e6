from ..fault import KnownFault, Sample
from ..rewrites.elements import CROPPED, is_smaller, undecided

FAULT = KnownFault(
    sentence="GatherElements raises if its indices are smaller than its data along another axis.",
    effect="error",
    owner="directml",
    error="AbiCustomRegistry.cpp(519) ... 80070057",
    operators=("GatherElements",),
    matches=is_smaller,
    watches=undecided,
    only_if="the sizes differ",
    rewrite=CROPPED,
    keeps_pattern=True,
    sample=Sample(
        """(float[3, 4] x, int64[2, 2] i) => (float[2, 2] y) {
        y = GatherElements <axis = 1> (x, i) }""",
        values={"i": [[3, 0], [1, 2]]},
    ),
)

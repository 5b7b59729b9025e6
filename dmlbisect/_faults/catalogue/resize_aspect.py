from ..._model import graph
from ..fault import KnownFault, Sample
from ..rewrites.resampling import WRITTEN_OUT, runs_on_directml

FAULT = KnownFault(
    id="resize-keep-aspect-ratio",
    sentence="A Resize raises where keep_aspect_ratio_policy changes the size that is asked for.",
    effect="error",
    error="MLOperatorAuthorImpl.cpp(2853) ... 80070057",
    operators=("Resize",),
    matches=lambda node, scope: (
        graph.attribute(node, "keep_aspect_ratio_policy", b"stretch") != b"stretch"
        and runs_on_directml(node)
    ),
    rewrite=WRITTEN_OUT,
    sample=Sample(
        """(float[1, 2, 9, 11] x) => (float[1, 2, 4, 5] y) <int64[2] size = {4, 7}> {
        y = Resize <mode = "linear", axes = [2, 3], keep_aspect_ratio_policy = "not_larger">
            (x, , , size) }""",
        opset=18,
    ),
)

"""Models on which a judge or a search is easily wrong. Most hold the gate, a real fault."""

import numpy as np

from . import models

_GATE = "a, b = Split <axis = 1> ({0})  s = Sigmoid(b)  {1} = Mul(a, s)"
_MIXED = f"both = Conv(x, wg)  {_GATE.format('both', 'gated')}"

_DETECTION = f"""(T[1, 8, 300] x, T[4, 8, 1] wb, T[8, 8, 1] wg, T[1, 4, 1] ws) => (T[1, 5, 300] y)
    <float size = {{640}}> {{
    pixels = Cast <to = TYPE> (size)  c = Conv(x, wb)  unit = Sigmoid(c)  boxes = Mul(unit, pixels)
    {_MIXED}  logit = Conv(gated, ws)  score = Sigmoid(logit)
    y = Concat <axis = 1> (boxes, score) }}"""

QUIET = {
    "scores_beside_boxes": _DETECTION.replace("TYPE", "10").replace("T[", "float16["),
    "scores_beside_boxes_fp32": _DETECTION.replace("TYPE", "1").replace("T[", "float["),
    "logits_beside_a_mask": f"""(float16[1, 8, 256] x, float16[1, 1, 256] mask,
        float16[16, 8, 1] wt, float16[8, 8, 1] wg, float16[16, 4, 1] wo)
        => (float16[1, 16, 256] y) {{
        trunk = Conv(x, wt)  {_MIXED}  side = Conv(gated, wo)  logits = Add(trunk, side)
        y = Add(logits, mask) }}""",
    "band_in_an_image": f"""(float[1, 8, 32] x, float16[1, 4, 480] image, float[8, 8, 1] wg)
        => (uint8[1, 4, 512] y) <float[1] top = {{255}}> {{
        {_MIXED}  band = Sigmoid(gated)  lit = Sigmoid(image)  wide = Cast <to = 1> (lit)
        whole = Concat <axis = 2> (wide, band)  scaled = Mul(whole, top)
        y = Cast <to = 2> (scaled) }}""",
    "beside_an_fp16_input": f"""(float[1, 8, 64] x, float16[1, 4] e, float[8, 8, 1] wg,
        float[8, 4, 1] wo) => (float[1, 8, 64] y, float[1, 4] z) <float[1] faint = {{0.01}}> {{
        {_MIXED}  c = Conv(gated, wo)  branch = Mul(c, faint)  y = Add(x, branch)
        z = Cast <to = 1> (e) }}""",
}
HEALTHY = {
    "resized_image": """(uint8[1, 3, 32, 32] image) => (uint8[1, 3, 48, 80] y)
        <int64[4] size = {1, 3, 48, 80}> {
        f = Cast <to = 1> (image)  r = Resize <mode = "linear"> (f, , , size)
        y = Cast <to = 2> (r) }""",
    "flat_image": """(float[1, 2, 384] x) => (float[1, 2, 384] y)
        <float tenth = {0.1}, float[2] ones = {1, 1}, float[2] zeros = {0, 0}> {
        dim = Mul(x, tenth)  y = InstanceNormalization(dim, ones, zeros) }""",
    "integer_products": """(uint8[8, 256] image, int8[256, 64] signed) => (int32[8, 64] y) {
        y = MatMulInteger(image, signed) }""",
    "tanh_gelu": """(float[8, 64] x, float[64, 16] v) => (float[8, 16] y)
        <float half = {0.5}, float three = {3}, float cubic = {0.044715}, float one = {1},
        float root = {0.7978846}> {
        z = Add(x, x)  m = Mul(z, half)  p = Pow(z, three)  q = Mul(p, cubic)  s = Add(z, q)
        u = Mul(s, root)  t = Tanh(u)  w = Add(t, one)  g = Mul(m, w)  y = MatMul(g, v) }""",
}
TEXTS = {
    **QUIET,
    **HEALTHY,
    "hiss": f"""(float[1, 8, 16] x) => (float[1, 4, 16] y) {{ {_GATE.format("x", "voice")}
        [dice] n = RandomNormalLike <scale = 0.001> (voice)  y = Add(voice, n) }}""",
    "gate_in_a_sequence": f"""(float[1, 8, 16] x) => (seq(float[1, 4, 16]) y) {{
        {_GATE.format("x", "gated")}  y = SequenceConstruct(gated) }}""",
    "two_faults": f"""(float[1, 8, 16] x, float[16] v) => (float[1, 4, 16] y, float[8] z)
        <int64[2] rows = {{8, 16}}> {{
        {_GATE.format("x", "y")}  m = Reshape(x, rows)  z = MatMul(m, v) }}""",
    "two_gates": f"""(float[1, 8, 16] x, float[8, 8, 1] wg, float[8, 4, 1] wo, float[8, 8, 1] wl)
        => (float[1, 4, 16] y) <float[1, 8, 1] faint = {{{", ".join(["1e-7"] * 8)}}}> {{
        {_MIXED}  c = Conv(gated, wo)  lost = Mul(c, faint)  sum = Add(x, lost)
        last = Conv(sum, wl)
        p, q = Split <axis = 1> (last)  t = Sigmoid(q)  y = Mul(p, t) }}""",
    "roi_max": """(float[1, 1, 8, 8] x) => (float[1, 1, 2, 2] y)
        <float[1, 4] box = {1, 1, 6, 6}, int64[1] image = {0}> {
        y = RoiAlign <mode = "max", output_height = 2, output_width = 2, sampling_ratio = 2>
            (x, box, image) }""",
    "rank_five": """(float[1, 16, 2, 4, 4] x, float[1, 16, 2, 4, 1] v) => (float[1, 16, 2, 4, 1] y)
        <float tiny = {1e-6}> { sum = Add(x, tiny)  y = MatMul(sum, v) }""",
    "by_a_vector": """(float[120, 33] x, float[33] w) => (float[120] y) {
        bins = Softmax <axis = 1> (x)  y = MatMul(bins, w) }""",
    "upsampling": """(float[1, 4, N] x, float[4, 1, 3] w) => (float[1, 4, M] y) { t = Tanh(x)
        y = ConvTranspose <group = 4, strides = [2], pads = [1, 1], output_padding = [1]>
            (t, w) }""",
    "loud_norm": """(float16[N, 256] loud, float16[256] w) => (float16[N, 256] y) {
        y = LayerNormalization(loud, w) }""",
    "stale_shape": """(float[N, 4] x, float[4, 6] w) => (float[8, 6] y) {
        t = Tanh(x)  y = MatMul(t, w) }""",
    # As PyTorch's default exporter writes them.
    "export_with_views": """(float[N, 4, 6] x, float[6, 6] w) => (float[N, 4, 6] y)
        <int64[2] rows = {-1, 6}, int64[3] back = {-1, 4, 6}> {
        flat = Reshape <allowzero = 1> (x, rows)  m = MatMul(flat, w)  g = Gelu(m)
        view = Reshape <allowzero = 1> (g, back)  y = Add(view, x) }""",
    "export_with_a_gate": """(float[1, 8, 16] x, float[8, 8, 1] wg) => (float[1, 4, 16] y)
        <float half = {0.5}> { g = Gelu(x)  both = Conv(g, wg)
        a, b = Split <axis = 1, num_outputs = 2> (both)  s = Sigmoid(b)  gated = Mul(a, s)
        y = Mul(gated, half) }""",
    # The CPU has no kernel for this operator of Stable Diffusion.
    "group_norm": f"""(float[1, 8, 4, 4] x, float[4] w, float[4] wb) => (float[1, 4, 4, 4] y) {{
        {_GATE.format("x", "gated")}
        y = com.microsoft.GroupNorm <activation = 0, groups = 2> (gated, w, wb) }}""",
}
_OPSETS = {"roi_max": 16, "loud_norm": 17, "export_with_views": 20, "export_with_a_gate": 20}


def build(name, change=lambda text: text):
    """Each node is named after its first output."""
    opset = _OPSETS.get(name, 13)
    model, feed = models.build(change(TEXTS[name]), ir=10 if opset == 20 else 8, opset=opset)
    for node in model.graph.node:
        node.name = node.name or node.output[0]
    random = np.random.default_rng(1)
    for key, array in feed.items():
        if array.dtype.kind in "iu":
            limits = np.iinfo(array.dtype)
            feed[key] = random.integers(limits.min, limits.max, array.shape).astype(array.dtype)
        elif key == "mask":
            feed[key] = np.where(np.arange(array.size) < 64, 0, -10000 + 0 * array).astype("e")
        elif key == "loud":
            feed[key] = array * 500
        elif name == "flat_image":
            feed[key] = np.ones_like(array)
    return model, feed


def write(folder, name):
    return models.save(folder, name, *build(name))

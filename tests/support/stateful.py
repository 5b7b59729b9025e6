"""Small models with state, as their kinds are exported."""

import json

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

# A layer of a language model, as onnxruntime-genai's builder writes it.
DECODER = """(int64[B, S] input_ids, int64[B, T] attention_mask,
    float16[B, 1, P, 16] "past_key_values.0.key", float16[B, 1, P, 16] "past_key_values.0.value")
    => (float16[B, S, 32] logits, float16[B, 1, T, 16] "present.0.key",
        float16[B, 1, T, 16] "present.0.value") <int64[1] ones = {1}, int64 one = {1}> {
    n = ReduceSum(attention_mask, ones)  last = Sub(n, ones)  lens = Cast <to = 6> (last)
    size = Shape(attention_mask)  t = Gather(size, one)  total = Cast <to = 6> (t)
    x = Gather(table, input_ids)  q = MatMul(x, wq)  k = MatMul(x, wk)  v = MatMul(x, wv)
    [attend] a, "present.0.key", "present.0.value" = com.microsoft.GroupQueryAttention
        <num_heads = 2, kv_num_heads = 1>
        (q, k, v, "past_key_values.0.key", "past_key_values.0.value", lens, total)
    loud = Mul(x, gain)
    [norm] y = com.microsoft.SkipSimplifiedLayerNormalization <epsilon = 0.00001> (loud, a, gamma)
    logits = MatMul(y, wq) }"""
RECURRENT = """(float[B, 8] input, float[B, 8] state, int64 sr)
    => (float[B, 8] output, float[B, 8] stateN) {
    s = Add(input, state)  stateN = Tanh(s)  output = Neg(stateN) }"""
# After its first step, it gives an empty constant for the encoder's keys.
MERGED = """(float[B, S, 4] x, float[B, E, 4] encoder_hidden_states, float[B, P, 4] past_decoder,
    float[B, F, 4] past_encoder, bool[1] use_cache_branch)
    => (float[B, S, 4] y, float[B, T, 4] present_decoder, float[B, E, 4] present_encoder) {
    y, present_decoder, present_encoder = If(use_cache_branch) <
    then_branch = later () => (float[] a, float[] b, float[] c) {
        b = Concat <axis = 1> (past_decoder, x)  m = ReduceMean <axes = [1]> (past_encoder)
        n = ReduceMean <axes = [1]> (b)  s = Add(m, n)  a = Mul(x, s)
        c = Constant <value = float[0, 1, 4] {}> () },
    else_branch = first () => (float[] d, float[] e, float[] f) {
        d = Tanh(x)  e = Concat <axis = 1> (x)  t = Tanh(encoder_hidden_states)
        f = Concat <axis = 1> (t) }> }"""


def saved(path, text, weights=None):
    header = '<ir_version: 8, opset_import: ["" : 17, "com.microsoft" : 1]>'
    model = onnx.parser.parse_model(f"{header} g {text}")
    for name, array in (weights or {}).items():
        model.graph.initializer.append(numpy_helper.from_array(array.astype(np.float16), name))
    path.parent.mkdir(exist_ok=True)
    onnx.save(model, path)
    return path


def decoder(path, gain=1):
    random = np.random.default_rng(0)
    widths = {"wq": 32, "wk": 16, "wv": 16}
    weights = {name: random.normal(size=(32, width)) / 6 for name, width in widths.items()}
    weights |= {"table": random.normal(size=(50, 32)), "gamma": np.ones(32), "gain": np.array(gain)}
    return saved(path, DECODER, weights)


def genai_folder(folder, gain=1, file="model.onnx"):
    decoder(folder / "model.onnx", gain)
    sizes = {"head_size": 16, "hidden_size": 32, "num_attention_heads": 2}
    sizes |= {"num_key_value_heads": 1, "num_hidden_layers": 1}
    tokens = {"bos_token_id": 0, "eos_token_id": 49, "pad_token_id": 49, "vocab_size": 32}
    model = {"type": "llama", "context_length": 16, "decoder": {"filename": file, **sizes}}
    config = {"model": model | tokens, "search": {"past_present_share_buffer": True}}
    (folder / "genai_config.json").write_text(json.dumps(config))
    return folder

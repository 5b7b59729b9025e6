"""Small models with the troubles of those that applications ship."""

import numpy as np

from . import models

NORM = """p{0} = Pow({1}, two)  m{0} = ReduceMean <axes = [-1]> (p{0})  r{0} = Sqrt(m{0})
    n{0} = Div({1}, r{0})"""
CONVS = """(float[N, 4, 8, 8] x, float[4, 4, 3, 3] w) => (float[N, 4, 4, 4] y) {
    [first] a = Conv <pads = [1, 1, 1, 1]> (x, w)  b = Relu(a)  [gelu] g = Gelu(b)
    [pool] y = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (g) }"""
WARP = """(float[{0}, 1, 4, 4] x, float[{0}, {1}, 2] grid) => (float[] y) {{
    [warp] y = GridSample(x, grid) }}"""


def loud_stream(loudness=30000):
    """A residual stream in fp16 that passes 65504 in its second block, and a norm behind each."""
    text = f"""(float16[N, 8] x, float16[8, 8] w1, float16[8, 8] w2) => (float16[N, 8] y)
        <float t = {{2}}> {{ two = Cast <to = 10> (t)
        a = MatMul(x, w1)  s1 = Add(x, a)  {NORM.format(1, "s1")}
        b = MatMul(s1, w2)  s2 = Add(s1, b)  {NORM.format(2, "s2")}
        k = Add(n1, n2)  y = Tanh(k) }}"""
    model, feed = models.build(text)
    return model, {"x": (np.sign(feed["x"]) * loudness).astype(np.float16)}


def convs(opset=22):
    return models.build(CONVS, ir=10, opset=opset)


def warp(batch, picture):
    return models.parsed(WARP.format(batch, picture), 8, 16)


def quiet_norm():
    text = f"""(float16[4, 16] x) => (float16[4, 16] y) <float t = {{2}}> {{
        two = Cast <to = 10> (t)  {NORM.format(1, "x")}  y = Tanh(n1) }}"""
    model, feed = models.build(text)
    return model, {"x": feed["x"] / np.float16(20000)}


def three_troubles():
    """A Pad that DirectML gets wrong, a pool that it leaves to the CPU, and an overflow."""
    text = """(float16[1, 2, 8, 8] x) => (float16[1, 2, 7, 7] y, float16[1, 2, 8, 8] loud)
        <int64[8] pads = {0, 0, -1, 0, 0, 0, 1, 0}, float k = {300}> {
        [smooth] t = Tanh(x)  [crop] c = Pad(t, pads)
        [pool] y = MaxPool <kernel_shape = [2, 2]> (c)
        gain = Cast <to = 10> (k)  g = Mul(t, gain)  [square] loud = Mul(g, g) }"""
    return models.build(text, ir=10, opset=22)

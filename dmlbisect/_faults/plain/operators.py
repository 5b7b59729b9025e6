"""Chooses the formula for an operator.

NhwcConv, BiasAdd, BiasSplitGelu, GroupNorm and FusedMatMulActivation have none. The CPU lacks them,
so no formula could be proved equal.
"""

from collections.abc import Callable

from ..._model.edit import set_attribute
from ..conditions import BY_EXTREME
from ..nodes import Builder, NodeProto, Scope, graph, require
from ..rewrites import products
from ..rewrites.parts import input_at
from ..rule import Rewrite
from . import attention, layers, quantised
from .few_bits import few_bits
from .grouped import GROUPED_IN_PLAIN
from .rotary import rotary_embedding


def _with_fixed_pads(node: NodeProto, scope: Scope, new: Builder) -> None:
    pads = scope.constant(input_at(node, 2))
    require(pads is not None, "its pads are not constant")
    assert pads is not None
    set_attribute(node, "pads", pads.tolist())
    node.domain, node.op_type, node.input[:] = "", "ConvTranspose", node.input[:2] + node.input[3:]
    new.add(node)


def _product(node: NodeProto, scope: Scope, new: Builder) -> None:
    if graph.attribute(node, "transA") or graph.attribute(node, "transB"):
        require(min(map(scope.rank, node.input)) > 1, "it transposes beside a vector")
    products.unfuse(node, scope, new)


_BY_NAMES: dict[str, Callable[[NodeProto, Scope, Builder], object]] = {
    "Attention": attention.attention,
    "BiasGelu FastGelu Gelu QuickGelu": layers.gelu,
    "ConvTransposeWithDynamicPads": _with_fixed_pads,
    "DequantizeLinear QuantizeLinear": quantised.linear,
    "DynamicQuantizeMatMul MatMulIntegerToFloat": products.with_integer_product,
    "EmbedLayerNormalization": layers.embedding_norm,
    "FusedMatMul": _product,
    "GroupQueryAttention": GROUPED_IN_PLAIN.build,
    "MatMulNBits": few_bits,
    "MultiHeadAttention": attention.multi_head_attention,
    "QAttention": attention.quantised_attention,
    "QLinearAdd QLinearConcat QLinearSigmoid": quantised.on_real_numbers,
    "QLinearAveragePool QLinearGlobalAveragePool": quantised.on_real_numbers,
    "RotaryEmbedding": rotary_embedding,
    "SimplifiedLayerNormalization": layers.rms_norm,
    "SkipLayerNormalization SkipSimplifiedLayerNormalization": layers.skip_norm,
}
FORMULAS = {name: build for names, build in _BY_NAMES.items() for name in names.split()}


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    # onnxruntime has put one of its operators into ONNX's own domain.
    is_own = node.domain == "com.microsoft" or node.op_type == "SimplifiedLayerNormalization"
    require(is_own and node.op_type in FORMULAS and not any(graph.subgraphs(node)))
    FORMULAS[node.op_type](node, scope, new)


IN_PLAIN = Rewrite("wrote the node in plain operators", _build, (*BY_EXTREME.values(),))

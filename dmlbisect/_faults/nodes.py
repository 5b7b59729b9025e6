"""What matchers and rewrites work with: a node, what is known around it, and a builder."""

from onnx import NodeProto, TensorProto, helper

from .._model import graph
from .._model.edit import Builder
from .observed import ObservedScope
from .scope import Scope, require

__all__ = [
    "Builder", "NodeProto", "ObservedScope", "Scope", "TensorProto", "graph", "helper", "require"
]  # fmt: skip

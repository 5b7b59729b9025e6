"""Drops an attribute of a node."""

from onnx import NodeProto

from ..._model.edit import Builder, drop_attribute
from ..rule import Rewrite
from ..scope import Scope


def without(name: str, condition: str = "") -> Rewrite:
    def build(node: NodeProto, scope: Scope, new: Builder) -> None:
        drop_attribute(node, name)
        new.add(node)

    return Rewrite(f"dropped the attribute {name}", build, condition)

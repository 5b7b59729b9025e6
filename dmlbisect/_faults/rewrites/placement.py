"""Marks a node for the CPU. onnxruntime acts on the mark only in a session with `SESSION_ENTRY`."""

from ..nodes import Builder, NodeProto, Scope, require
from ..rule import Rewrite

_KEY, _TAG = "layer_ann", "dmlbisect_cpu"
SESSION_ENTRY = ("session.layer_assignment_settings", f"cpu(={_TAG})")


def _build(node: NodeProto, scope: Scope, new: Builder) -> None:
    require(all(entry.key != _KEY for entry in node.metadata_props))
    node.metadata_props.add(key=_KEY, value=_TAG)
    new.add(node)


ON_THE_CPU = Rewrite("marked the node for the CPU", _build)

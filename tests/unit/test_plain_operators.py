"""Each of onnxruntime's own operators is equal to its formula, in the forms that the hunt draws."""

from contextlib import suppress

import pytest

from benchmarks.hunt import generate  # noqa: F401
from benchmarks.hunt.dice import Dice
from benchmarks.hunt.recipes.book import FORMS, OPERATORS
from benchmarks.hunt.sketch import Invalid, Sketch
from dmlbisect._faults.fault import Sample
from dmlbisect._faults.plain.grouped import GROUPED_IN_PLAIN
from dmlbisect._faults.plain.operators import FORMULAS, IN_PLAIN
from dmlbisect._faults.rewrites.grouped import TAKEN_APART
from dmlbisect._faults.rule import Rule, rewritten
from dmlbisect._model import graph
from dmlbisect._model.unsigned import with_exact_products

from ..support.cpu import assert_close, on_cpu


def drawn(op):
    """Yield the models with that operator which the CPU takes, with their outputs there."""
    name = "com.microsoft.Gelu" if op == "Gelu" else op
    for book in (book for book in (OPERATORS, FORMS) if name in book):
        for seed in range(120 if op.endswith("QuantizeLinear") else 25):
            with suppress(Invalid):
                book[name](sketch := Sketch(Dice(str(seed)), name), name)
                model, feed = sketch.finished()
                with suppress(Exception):
                    yield model, feed, on_cpu(with_exact_products(model), feed, optimised=False)


@pytest.mark.parametrize(
    ("op", "rewrite"), [*((op, IN_PLAIN) for op in FORMULAS), ("GroupQueryAttention", TAKEN_APART)]
)
def test_a_formula_gives_what_the_operator_gives(op, rewrite):
    rule, compared = Rule("", "", lambda node, _: node.op_type == op, rewrite), 0
    for model, feed, expected in [*drawn(op)]:
        changed, done = rewritten(model, [rule], passes=1)
        if done:
            results = on_cpu(with_exact_products(changed), feed, optimised=False)
            for given, wanted in zip(results, expected, strict=True):
                assert_close(given, wanted, 1e-3)
            assert rewrite is TAKEN_APART or all(map(graph.is_standard, changed.graph.node))
            compared += 1
    assert compared >= 3


@pytest.mark.parametrize("rewrite", [GROUPED_IN_PLAIN, TAKEN_APART])
def test_a_padded_prompt_is_a_condition_and_its_other_rows_are_equal(rewrite):
    text = """(float[2, 5, 64] q, int32[2] lens) => (float[2, 5, 32] y) <int32 total = {5}> {
        y, keys, values = com.microsoft.GroupQueryAttention <num_heads = 2, kv_num_heads = 1>
            (q, , , , , lens, total) }"""
    model, feed = Sample(text, values={"lens": [4, 2]}).build()
    rule = Rule("", "", lambda node, _: node.op_type == "GroupQueryAttention", rewrite)
    changed, (change,) = rewritten(model, [rule], passes=1)
    (old,), (new,) = (on_cpu(each, feed) for each in (model, changed))
    assert_close(new[0], old[0], 1e-3)
    assert_close(new[1, :3], old[1, :3], 1e-3)
    assert any("rows of padding" in condition for condition in change.conditions)

"""The shape of the code that docs/architecture.md describes."""

import ast
import graphlib
import re
from collections import Counter
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).parents[2]
SOURCE = ROOT / "dmlbisect"
TREES = {
    file.relative_to(ROOT): ast.parse(file.read_text("utf-8"))
    for file in [*SOURCE.rglob("*.py"), *ROOT.glob("benchmarks/*.py")]
}
ORDER = re.findall(r"^\| `(_\w+)` \|", (ROOT / "docs/architecture.md").read_text("utf-8"), re.M)


def nodes(kind):
    return [(f, n) for f, tree in TREES.items() for n in ast.walk(tree) if isinstance(n, kind)]


def imports():
    return [
        (file, resolve_name("." * node.level + (node.module or ""), ".".join(file.parts[:-1])))
        for file, node in nodes(ast.ImportFrom)
    ]


def test_the_manual_lists_every_package():
    assert sorted(ORDER) == sorted(file.parent.name for file in SOURCE.glob("*/__init__.py"))


def test_a_package_imports_only_those_above_it_in_the_manual():
    edges = {(file.parts[1], (f"{name}.").split(".")[1]) for file, name in imports()}
    inner = [(ORDER.index(a), ORDER.index(b)) for a, b in edges if a in ORDER and b in ORDER]
    assert inner
    assert [(ORDER[a], ORDER[b]) for a, b in inner if b > a] == []


def test_only_the_runner_starts_a_worker():
    def callers(pattern):
        return {f.name for f, n in nodes(ast.Call) if re.search(pattern, ast.unparse(n.func))}

    assert callers(r"^WorkerPool$") == {"runner.py"}
    assert callers(r"host\.(run|spawn)$") == {"pool.py", "by_hand.py"}  # the baseline


def test_no_class_name_has_two_meanings():
    names = Counter(n.name for f, n in nodes(ast.ClassDef) if f.parts[0] == SOURCE.name)
    assert [name for name, count in names.items() if count > 1] == []


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions and those for type checking count too."""
    needs = {".".join(f.with_suffix("").parts).removesuffix(".__init__"): set() for f in TREES}
    for file, node in nodes(ast.ImportFrom):
        own = ".".join(file.with_suffix("").parts).removesuffix(".__init__")
        base = resolve_name("." * node.level + (node.module or ""), ".".join(file.parts[:-1]))
        for name in (f"{base}.{alias.name}" for alias in node.names):
            needs[own] |= {name if name in needs else base} & needs.keys()
    assert len([*graphlib.TopologicalSorter(needs).static_order()]) == len(TREES)


def test_no_text_or_list_is_multiplied_by_a_condition():
    def is_condition(node):
        named = isinstance(node, ast.Call) and ast.unparse(node.func) == "bool"
        return named or isinstance(node, ast.Compare) or ast.unparse(node).startswith("not ")

    found = [
        f"{file}:{node.lineno}"
        for file, node in nodes(ast.BinOp)
        if file.parts[0] == SOURCE.name and isinstance(node.op, ast.Mult)
        if isinstance(node.left, ast.List | ast.Constant | ast.JoinedStr)
        and is_condition(node.right)
    ]
    assert found == []

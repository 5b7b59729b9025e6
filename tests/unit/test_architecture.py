import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_a_package_imports_only_those_above_it_in_the_manual():
    rows = re.findall(r"^\| (`_.+?) \|", (ROOT / "docs/architecture.md").read_text("utf-8"), re.M)
    order = re.findall(r"_\w+", " ".join(rows))
    upward = [
        (file.name, imported)
        for package in (ROOT / "dmlbisect").glob("_[a-z]*/")
        for file in package.rglob("*.py")
        for imported in re.findall(r"from \.\.+(_\w+)", file.read_text("utf-8"))
        if order.index(imported) > order.index(package.name)
    ]
    assert upward == []

"""Writes docs/faults.md from the catalogue: .venv/bin/python scripts/faults_page.py"""

import textwrap
from collections import Counter
from pathlib import Path

from dmlbisect._faults.catalogue import FAULTS
from dmlbisect._faults.fault import OWNERS

PAGE = Path(__file__).parents[1] / "docs" / "faults.md"
_COUNTS = Counter(fault.ownership[0] for fault in FAULTS)
_OWNERS = "\n".join(f"| `{name}` | {_COUNTS[name]} | {words} |" for name, words in OWNERS.items())
_HEAD = f"""<!-- scripts/faults_page.py writes this page from the catalogue. -->
# Known faults

These are the {len(FAULTS)} ways known to us in which an ONNX model fails on onnxruntime's
`DmlExecutionProvider`, or differs there from the CPU. [`dmlbisect scan`](scan.md) finds them in a
model, [`dmlbisect fix`](fix.md) applies each cure, and `dmlbisect faults ID` prints a sample.

| Owner | Faults | Meaning |
| --- | --- | --- |
{_OWNERS}

All were measured on Microsoft's DLLs under Wine, and only those with a report are known from a real
GPU. [The hunt](hunt.md) says how, and how the owners were found.

An error's text is the one that the sample gives. With free shapes the same fault shows in a run, as
"Non-zero status code returned while running ... node", with 80070057 or 8007023E. Line numbers
change with the release, and Windows translates the words after the code.
"""


def page() -> str:
    parts = [_HEAD]
    for fault in FAULTS:
        items = (f"- {heading}: {words}" for heading, words in fault.described("`"))
        lines = (item if "`" in item else _wrapped(item, "  ") for item in items)
        parts.append("\n".join([f"## {fault.id}\n", _wrapped(fault.sentence, ""), "", *lines, ""]))
    return "\n".join(parts)


def _wrapped(text: str, indent: str) -> str:
    return textwrap.fill(
        text, 100, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")

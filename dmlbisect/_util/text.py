"""Format text for messages, and sanitise text that comes from other programs."""

import re
import shlex
import sys
from collections.abc import Iterable, Sequence
from typing import Any


class Given(str):
    """A value that stands in for a flag, and knows where it came from."""

    origin = ""


def given_by(origin: str, text: object) -> Given:
    (value := Given(text)).origin = origin
    return value


def origin_of(value: object, flag: str) -> str:
    """Return where a value came from, which is `flag` unless the value says otherwise."""
    return value.origin if isinstance(value, Given) else flag


def size(count: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= scale:
            return f"{count / scale:.1f} {unit}"
    return f"{count:.0f} B"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def listed(items: Iterable[object], last: str = "and") -> str:
    words = [str(item) for item in items]
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def listed_briefly(items: Sequence[object], most: int = 5) -> str:
    rest = [f"{len(items) - most} more"] if len(items) > most + 1 else items[most:]
    return listed([*items[:most], *rest])


def unique_name(wanted: str, taken: set[str]) -> str:
    """Return a name for a file on any system that is not yet in `taken`, and add it there."""
    stem = re.sub(r"[^\w.-]+", "_", wanted).strip(".")[:60] or "model"
    stem += "_" if re.fullmatch(r"con|prn|aux|nul|(com|lpt)\d", stem, re.IGNORECASE) else ""
    names = (f"{stem}-{number}" if number > 1 else stem for number in range(1, len(taken) + 2))
    name = next(name for name in names if name.lower() not in taken)
    taken.add(name.lower())
    return name


def without_secrets(text: str) -> str:
    """Remove the user name, password and query from every URL in `text`."""
    # A token may hold a slash, and a path may hold an "@".
    text = re.sub(r"(?<=://)(?:[^/\s:]*:(?!\d+/)\S*|[^/\s]*)@", "", text)
    return re.sub(r"(://[^\s?]*)\?[^\s)`'\"]*", r"\1", text)


def one_line(text: str, limit: int = 500) -> str:
    """Turn another program's message into one short, printable line without secrets."""
    return shortened(without_secrets(text), limit)


def shortened(text: str, limit: int) -> str:
    line = "".join(c if c.isprintable() else "?" for c in " ".join(text.split()))
    return line if len(line) <= limit else f"{line[: limit // 2]} ... {line[-limit // 2 :]}"


def decoded(data: bytes) -> str:
    """Decode a settings file, which is UTF-16 if Windows PowerShell's ">" wrote it."""
    encoding = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    return data.decode(encoding, errors="replace")


def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build a JSON object, and refuse a key with two values, as a bad merge leaves behind."""
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if name in fields and fields[name] != value:
            raise ValueError(f"{name!r} is given twice")
        fields[name] = value
    return fields


def flag_words(flags: Iterable[tuple[str, object]]) -> list[str]:
    return [word for flag, value in flags if value is not None for word in (flag, str(value))]


def command_line(words: Sequence[str], *, windows: bool = sys.platform == "win32") -> str:
    return " ".join(map(_windows_word, words)) if windows else shlex.join(words)


def _windows_word(word: str) -> str:
    if re.fullmatch(r"[\w\-.:/\\=+]+", word):
        return word
    if re.search(r'[$`%!"]|\\$', word):
        # No quoting protects these characters in both cmd and PowerShell, so use PowerShell's.
        return "'" + word.replace("'", "''") + "'"
    return f'"{word}"'

"""Says what a file is that is not what its name promises."""

import zipfile
from contextlib import suppress
from pathlib import Path

_EXPORT = "Export the model to ONNX, as with torch.onnx.export."


def impostor(path: Path) -> tuple[str, str] | None:
    """What it is instead, and what to do about that."""
    with path.open("rb") as file:
        start = file.read(256)
    if start.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer, not the file itself", "Run `git lfs pull` in its repository."
    if is_web_page(start):
        return "an HTML page", "Download the file itself, not the page that shows it."
    if _is_torch_archive(path) or start[:2] in (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"):
        kind = "a PyTorch file or another pickle, which is never loaded"
        return (kind, _EXPORT) if not is_safetensors(start) else None
    return None


def other_model_format(path: Path) -> tuple[str, str] | None:
    """The same, for files that would do as something else than a model."""
    with path.open("rb") as file:
        start = file.read(16)
    kinds = {
        "empty": not start,
        "in safetensors format, which holds weights and no graph": is_safetensors(start),
        "a GGUF model": start.startswith(b"GGUF"),
        "a TensorFlow Lite model": start[4:8] == b"TFL3",
        "in onnxruntime's own ORT format": start[4:8] == b"ORTM",
        "an archive": start.startswith((b"PK\3\4", b"\x1f\x8b")),
    }
    kind = next((kind for kind, fits in kinds.items() if fits), None)
    return (kind, "Give the .onnx file itself.") if kind else None


def is_web_page(start: bytes) -> bool:
    text = start.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    return text.startswith((b"<!doctype html", b"<html", b"<head", b"<!--"))


def is_safetensors(start: bytes) -> bool:
    return start[4:9] == b"\0\0\0\0{"


def _is_torch_archive(path: Path) -> bool:
    with suppress(zipfile.BadZipFile, OSError, ValueError, NotImplementedError):
        with path.open("rb") as file:
            if file.read(2) != b"PK":
                return False
        with zipfile.ZipFile(path) as archive:
            return any(name.endswith("data.pkl") for name in archive.namelist())
    return False

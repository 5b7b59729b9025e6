"""Recognise files whose content is not what their name promises."""

import zipfile
from pathlib import Path


def impostor(path: Path) -> tuple[str, str] | None:
    """Return a description and advice if the file is an LFS pointer, a web page or a pickle."""
    with path.open("rb") as file:
        start = file.read(256)
    if start.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer, not the file itself", "Run `git lfs pull` in its repository."
    if is_web_page(start):
        return "an HTML page", "Download the file itself, not the page that shows it."
    pickle = start[:2] in (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
    if (pickle or (start[:2] == b"PK" and _is_torch_archive(path))) and not is_safetensors(start):
        advice = "Export the model to ONNX, as with torch.onnx.export."
        return "a PyTorch file or another pickle, which is never loaded", advice
    return None


def other_model_format(path: Path) -> tuple[str, str] | None:
    """Return a description and advice if the file is in a known format other than ONNX."""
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
    try:
        with zipfile.ZipFile(path) as archive:
            return any(name.endswith("data.pkl") for name in archive.namelist())
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError):
        return False

"""Reads genai_config.json, which says how onnxruntime-genai runs the models of its folder."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._util import InputError, limits
from .._util.text import one_line

CONFIG = "genai_config.json"
_ADVICE = "Correct it, or name the .onnx file itself."


@dataclass(frozen=True)
class GenAi:
    models: dict[Path, Mapping[str, Any]]  # each with its "session_options"
    sharing: Path | None  # the decoder, if its past and present are one buffer


def genai_in(folder: Path) -> GenAi | None:
    if not (path := folder / CONFIG).is_file():
        return None
    limits.require_within(path, limits.SETTINGS_FILE, _ADVICE)
    try:
        config = json.loads(path.read_bytes())
        decoder = config["model"].get("decoder", {})
        usual, name = decoder.get("session_options", {}), decoder.get("filename")
        models: dict[Path, Mapping[str, Any]] = {
            folder / part["filename"]: {**part.get("session_options", usual)}
            for part in _parts_of(config["model"])
            if part.get("filename")
        }
        shares = config.get("search", {}).get("past_present_share_buffer") is True
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {one_line(str(error))}.\n{_ADVICE}") from None
    except (LookupError, TypeError, AttributeError):
        raise InputError(f"{path} does not say which files the model has.\n{_ADVICE}") from None
    return GenAi(models, folder / name if shares and name else None)


def shares_buffers(model: Path, named: list[Path]) -> bool:
    """Tell whether GenAI binds the model that way. A file that is `named` itself is run plainly."""
    return model not in named and bool((found := genai_in(model.parent)) and found.sharing == model)


def _parts_of(model: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """Yield the decoder, the encoder and so on, and each stage of their pipelines."""
    for part in (each for each in model.values() if isinstance(each, dict)):
        yield part
        stages = part.get("pipeline", [])
        for stage in stages if isinstance(stages, list) else [stages]:
            yield from stage.values()

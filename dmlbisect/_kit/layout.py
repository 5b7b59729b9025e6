"""Where the parts of a kit lie. This imports nothing, since the start of a kit must not fail."""

from pathlib import Path

HOME = "dmlbisect-kit"  # the folder beside check.cmd that holds all else
MANIFEST, APP, DLLS, MODELS, CACHE = "kit.json", "app", "dlls", "models", "cache"
REFERENCE = "reference"  # a run folder, beside each model's folder of files
NOT_STARTED = "not-started"  # holds the result and the policy of a check that could not run
RESULT, POLICY = "dmlbisect-result.zip", "gpu-policy.json"


def application_folders(home: Path) -> tuple[Path, Path]:
    """A kit is unpacked in the application's folder, or in a folder inside that."""
    return home.parent, home.parent.parent


def in_application(home: Path, name: str | None) -> Path | None:
    places = (folder / name for folder in application_folders(home) if name)
    return next(filter(Path.is_file, places), None)

"""What a worker needs to replay a model together with its program's other models."""

from collections.abc import Callable, Iterator
from pathlib import Path

from .._application.session_file import order_of, session_file_of
from .._util import InputError
from .._worker.protocol import Action


def actions_around(model: Path, spell: Callable[[Path], str]) -> Iterator[Action]:
    """`spell` gives a path as the worker's system does."""
    for event in order_of(model):
        if not event.model:
            yield Action(event.does, event.session, [*event.threads])
            continue
        other = model.parent / event.model
        about = session_file_of(other) if other.is_file() else None
        feeds = [other.with_name(name) for name in about.inputs] if about else []
        if not (about and all(map(Path.is_file, feeds))):
            raise InputError(
                f"The program ran {model.name} together with {other}, whose files are gone.\n"
                "Capture the program again."
            )
        files = spell(other.absolute()), [spell(feed.absolute()) for feed in feeds]
        settings = about.options.as_settings()
        yield Action(event.does, event.session, [*event.threads], *files, settings)

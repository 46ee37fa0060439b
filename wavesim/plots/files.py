"""Pictures and movies under names that users choose."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from wavesim.errors import ScenarioError
from wavesim.store import durable


def check(path: Path, flag: str, endings: Collection[str]) -> None:
    if path.suffix.lower() not in endings:
        raise ScenarioError(
            f"{flag} {path}: its ending chooses the format; use one of {', '.join(endings)}"
        )
    if not path.parent.is_dir():
        raise ScenarioError(f"{flag} {path}: there is no folder {path.parent}; make it first")
    if path.exists() and not path.is_file():
        raise ScenarioError(f"{flag} {path}: that is not a file; choose another name")


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """Gives a draft, which takes the name only once it is whole."""
    draft = durable.partial(path)
    try:
        draft.touch()
    except OSError as error:
        raise ScenarioError(f"cannot write {path}: {error.strerror}; choose another") from None
    try:
        yield draft
        durable.commit(path)
    finally:
        durable.discard(path)

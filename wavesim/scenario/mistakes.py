"""Finding all of a scenario's mistakes at once, rather than one at each attempt."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar

from wavesim.errors import ScenarioError

T = TypeVar("T")

_MOST_SHOWN = 20


class Mistakes(ScenarioError):
    """Each argument is one mistake, and starts with its key."""

    def __str__(self) -> str:
        lines = list(self.args)
        if len(lines) > _MOST_SHOWN:
            lines[_MOST_SHOWN:] = [f"and at least {len(lines) - _MOST_SHOWN} more"]
        return "\n  ".join(lines if len(lines) == 1 else ["in the scenario:", *lines])


def refuse(mistakes: Iterable[str]) -> None:
    """If there are any. One that was met in two ways is listed once."""
    if distinct := list(dict.fromkeys(mistakes)):
        raise Mistakes(*distinct) from None


def together(*steps: Callable[[], Any]) -> list[Any]:
    """The results of all steps, or else the mistakes of all."""
    results, mistakes = [], list[str]()
    for step in steps:
        try:
            results.append(step())
        except ScenarioError as error:
            mistakes += error.args
    refuse(mistakes)
    return results


def for_all(step: Callable[..., T], arguments: Iterable[Iterable[Any]]) -> list[T]:
    """As itertools.starmap, but `together`."""
    return together(*(partial(step, *given) for given in arguments))


def numbered(key: str, tables: Iterable[T]) -> dict[str, T]:
    """The tables of a list, by the keys that messages give them."""
    return {f"{key}.{number}": table for number, table in enumerate(tables)}

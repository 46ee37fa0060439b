"""A scenario as plain dicts and lists, the way TOML has it."""

import os
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from wavesim.errors import ScenarioError
from wavesim.scenario.base import Table
from wavesim.text import read_text

Document = dict[str, Any]

IN_MEMORY = "in memory"  # stands for an array that a stored scenario cannot hold
NO_FILE = "there is no file {}; put it there or correct the path"

_MOST_BYTES, _MOST_DEPTH = 16 << 20, 16
_TOO_DEEP = f"the scenario nests more than {_MOST_DEPTH} tables or lists deep"
# tomllib's time and memory grow with the square of the number of parts in a key.
_KEY_PART = r"""(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+"""
_LONG_KEY = re.compile(rf"(?:^|[{{,])[ \t[]*+(?:{_KEY_PART}){{{_MOST_DEPTH}}}", re.MULTILINE)

# Setting one key of a group takes the others out.
_RIVALS = [
    {"duration", "steps"},
    {"every", "every_steps", "every_wall", "sample_rate", "times"},
    {"at", "line", "points"},
    {"file", "data"},
]


def obtain(
    scenario: str | os.PathLike[str] | Mapping[str, Any],
    overrides: Mapping[str, Any] | Iterable[str] = (),
) -> Document:
    """From a file or a dict. Overrides are values by key, or texts of the form key=value."""
    if isinstance(overrides, Mapping):
        pairs = list(overrides.items())
    else:
        pairs = list(map(_parse_override, [overrides] if isinstance(overrides, str) else overrides))
    if isinstance(scenario, Mapping):
        return _prepare(scenario, Path.cwd(), pairs)
    return read(Path(scenario), pairs)


def read(path: Path, overrides: Iterable[tuple[str, Any]] = ()) -> Document:
    text = read_text(path, _MOST_BYTES)
    if long_key := _LONG_KEY.search(text):
        line = text.count("\n", 0, long_key.start()) + 1
        raise ScenarioError(f"{path}, line {line}: {_TOO_DEEP}")
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise ScenarioError(f"{path} is not valid TOML: {_explain(error, text)}") from None
    return _prepare(document, path.absolute().parent, overrides)


def _prepare(
    given: Mapping[str, Any], folder: Path, overrides: Iterable[tuple[str, Any]] = ()
) -> Document:
    """A copy with the overrides applied and its paths absolute. Arrays are shared, not copied."""
    document: Document = _plain(given)
    _resolve(document, [folder])
    for key, value in overrides:
        assign(document, key, value)
    _resolve(document, [folder, Path.cwd()])
    return document


def _parse_override(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not key or not equals:
        raise ScenarioError(f"--set {text}: write it as key=value, such as time.duration=2")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except (ValueError, RecursionError):
        try:
            return key, float(value)  # forms that TOML lacks, such as .5
        except ValueError:
            return key, value  # text whose quotes the shell took


def assign(document: Document, key: str, value: Any) -> None:
    parts = str(key).split(".")
    value = _plain(value, depth=len(parts))
    place: Any = document
    for depth, part in enumerate(parts):
        where, last = ".".join(parts[:depth]), depth == len(parts) - 1
        if isinstance(place, list):
            if not part.isdecimal() or float(part) > len(place):
                raise ScenarioError(
                    f"--set {key}: {where} is a list of {len(place)}; "
                    f"follow it with an index from 0, as in {where}.0"
                )
            step: Any = int(float(part))
            place += [{}] * (step == len(place))
        elif isinstance(place, dict):
            step = part
            for rival in next((group - {part} for group in _RIVALS if part in group), ()):
                place.pop(rival, None)
            place.setdefault(part, [] if not last and parts[depth + 1].isdecimal() else {})
        else:
            raise ScenarioError(f"--set {key}: {where} is not a table; set it as a whole")
        if last:
            place[step] = value
        place = place[step]


def references(value: Any, key: str = "") -> Iterator[tuple[str, Document]]:
    """The tables that name a file or hold an array, with their keys."""
    if isinstance(value, dict) and {"file", "data"} & value.keys():
        yield key, value
    elif isinstance(value, dict | list):
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from references(inner, f"{key}.{name}".lstrip("."))


def missing_files(scenario: Document | Table) -> Iterator[str]:
    """A mistake for each. These can be found whatever else is wrong."""
    for key, reference in references(_unpack(scenario)):
        if isinstance(name := reference.get("file"), str) and not os.path.isfile(name):  # noqa: PTH113
            yield f"{key}: {NO_FILE.format(name)}"


def to_toml(table: Table) -> str:
    return tomli_w.dumps(_unpack(table))


def _unpack(value: Any) -> Any:
    if isinstance(value, list):
        return [_unpack(inner) for inner in value]
    if not isinstance(value, Table):
        return value
    unpacked = {}
    for name, field in type(value).model_fields.items():
        inner = getattr(value, name)
        if name == "data" and inner is not None:
            unpacked[name] = IN_MEMORY
        elif name == "at" and inner and len(inner) == 1:
            unpacked[name] = inner[0]
        elif field.is_required() or inner not in (None, [], {}):
            unpacked[field.alias or name] = _unpack(inner)
    return unpacked


def _plain(value: Any, depth: int = 0) -> Any:
    if depth > _MOST_DEPTH:
        raise ScenarioError(_TOO_DEEP)
    if isinstance(value, Mapping):
        return {key: _plain(inner, depth + 1) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner, depth + 1) for inner in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
        return value.item()
    return value


def _resolve(document: Document, folders: list[Path]) -> None:
    for _, reference in references(document):
        if isinstance(name := reference.get("file"), str):
            spellings = [os.path.expanduser(name), name.replace("\\", "/")]  # noqa: PTH111
            places = [folder / spelling for folder in folders for spelling in spellings]
            reference["file"] = str(next(filter(os.path.exists, places), places[0]))


def _explain(error: Exception, text: str) -> str:
    if isinstance(error, RecursionError):
        return _TOO_DEEP
    if not (place := re.search(r"at line (\d+)", str(error))):
        return str(error)
    line = text.split("\n")[int(place[1]) - 1].strip()
    hints = {
        "[“”‘’]": 'use straight quotes, "',
        "[\u00a0\u2212\u2013]": "retype its spaces and minus signs, which are typographic ones",
        r"\\": "write paths with /, or in single quotes",
        r"= *-?\d+,\d+ *(#|$)": "write numbers with a decimal point, and no commas",
        r"(?<![\w.])\.\d|\d\.(?!\w)": "a decimal point needs a digit on both sides",
    }
    hint = next((f"; {words}" for pattern, words in hints.items() if re.search(pattern, line)), "")
    return f"{error}{hint}\n  {line[:200]}"

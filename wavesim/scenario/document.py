"""Reading, overriding and writing of a scenario document, which is plain dicts and lists."""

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
from wavesim.text import escape_bytes, read_text, unescape_bytes

Document = dict[str, Any]

IN_MEMORY = "in memory"  # replaces an in-memory array when a scenario is written as TOML

_MAX_BYTES, _MAX_DEPTH = 16 << 20, 16
_TOO_DEEP = f"the scenario nests more than {_MAX_DEPTH} tables or lists deep"
# Dotted keys are checked before parsing, since tomllib's cost is quadratic in their depth.
_KEY_PART = r"""(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+"""
_LONG_KEY = re.compile(rf"(?:^|[{{,])[ \t[]*+(?:{_KEY_PART}){{{_MAX_DEPTH}}}", re.MULTILINE)

# An override of one key in a group removes the other keys of that group.
_EXCLUSIVE_KEYS = [
    {"duration", "steps"},
    {"every", "every_steps", "every_wall", "sample_rate", "times"},
    {"at", "line", "arc", "disc", "bowl", "rectangle", "array", "fiber", "points", "rows"},
    {"steer", "focus"},
    {"u", "wavelet"},
    {"tensor", "mechanism"},
    {"file", "data"},
]


def obtain(
    scenario: str | os.PathLike[str] | Mapping[str, Any],
    overrides: Mapping[str, Any] | Iterable[str] = (),
) -> Document:
    """Load a file or copy a dict, and apply overrides given as a dict or as key=value strings."""
    if isinstance(overrides, Mapping):
        pairs = list(overrides.items())
    else:
        pairs = list(map(_parse_override, [overrides] if isinstance(overrides, str) else overrides))
    if isinstance(scenario, Mapping):
        return _prepare(scenario, Path.cwd(), pairs)
    return read(Path(scenario), pairs)


def read(path: Path, overrides: Iterable[tuple[str, Any]] = ()) -> Document:
    text = read_text(path, _MAX_BYTES)
    if long_key := _LONG_KEY.search(text):
        line = text.count("\n", 0, long_key.start()) + 1
        raise ScenarioError(f"{path}, line {line}: {_TOO_DEEP}")
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise ScenarioError(f"{path} is not valid TOML: {_explain_error(error, text)}") from None
    return _prepare(document, path.absolute().parent, overrides)


def _prepare(
    given: Mapping[str, Any], folder: Path, overrides: Iterable[tuple[str, Any]] = ()
) -> Document:
    """Return a copy with overrides applied and absolute paths. Arrays are shared, not copied."""
    document: Document = _to_builtins(given)
    _resolve_paths(document, [folder])
    for key, value in overrides:
        assign(document, key, value)
    _resolve_paths(document, [folder, Path.cwd()])
    return document


def _parse_override(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not key or not equals:
        raise ScenarioError(f"--set {text}: write it as key=value, such as time.duration=2")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except (ValueError, RecursionError):
        try:
            return key, float(value)  # TOML rejects some numbers, such as .5
        except ValueError:
            return key, value  # the shell has removed the quotes of a string


def assign(document: Document, key: str, value: Any) -> None:
    """Set a dotted key, such as sources.0.kind, and create the tables that lead to it."""
    parts = str(key).split(".")
    value = _to_builtins(value, depth=len(parts))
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
            for other in next((group - {part} for group in _EXCLUSIVE_KEYS if part in group), ()):
                place.pop(other, None)
            place.setdefault(part, [] if not last and parts[depth + 1].isdecimal() else {})
        else:
            raise ScenarioError(f"--set {key}: {where} is not a table; set it as a whole")
        if last:
            place[step] = value
        place = place[step]


def without_aperture(document: Document) -> Document:
    """Return the scenario with every shot on the whole grid. It need not be valid."""
    if not isinstance(shots := document.get("shots"), dict):
        return document
    return document | {"shots": {key: value for key, value in shots.items() if key != "aperture"}}


def references(value: Any, key: str = "") -> Iterator[tuple[str, Document]]:
    """Yield the dotted key and the table of every array reference. One may hold others."""
    if isinstance(value, dict) and {"file", "data"} & value.keys():
        yield key, value
    if isinstance(value, dict | list):
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            if name != "data":
                yield from references(inner, f"{key}.{name}".lstrip("."))


def missing_files(scenario: Document | Table) -> Iterator[str]:
    """Yield an error message for every missing file. The scenario need not be valid."""
    for key, reference in references(_to_document(scenario)):
        name = reference.get("file")
        if isinstance(name, str) and not os.path.isfile(on_disk(name)):  # noqa: PTH113
            yield f"{key}: {no_file(on_disk(name))}"


def no_file(name: str) -> str:
    """Return the error message for a path that is not that of a file."""
    if os.path.isdir(name):  # noqa: PTH112
        return f"{name} is a folder; name the file in it"
    return f"there is no file {name}; put it there or correct the path"


def on_disk(name: str) -> str:
    """Return the path that a stored scenario means, which has escapes if it is not UTF-8."""
    return name if os.path.exists(name) else unescape_bytes(name)  # noqa: PTH110


def to_toml(table: Table) -> str:
    return tomli_w.dumps(_to_document(table))


def _to_document(value: Any) -> Any:
    """Convert typed tables back to dicts and lists, leaving out the keys that are not set."""
    if isinstance(value, list):
        return [_to_document(inner) for inner in value]
    if isinstance(value, str):
        return escape_bytes(value)
    if not isinstance(value, Table):
        return value
    document = {}
    for name, field in type(value).model_fields.items():
        inner = getattr(value, name)
        if name == "data" and inner is not None:
            document[name] = IN_MEMORY
        elif name == "at" and inner and len(inner) == 1:
            document[name] = inner[0]
        elif field.is_required() or inner not in (None, [], {}):
            document[field.alias or name] = _to_document(inner)
    return document


def _to_builtins(value: Any, depth: int = 0) -> Any:
    if depth > _MAX_DEPTH:
        raise ScenarioError(_TOO_DEEP)
    if isinstance(value, Mapping):
        return {key: _to_builtins(inner, depth + 1) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_to_builtins(inner, depth + 1) for inner in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
        return value.item()
    return value


def _resolve_paths(document: Document, folders: list[Path]) -> None:
    for _, reference in references(document):
        if isinstance(name := reference.get("file"), str):
            forms = [os.path.expanduser(name), name.replace("\\", "/")]  # noqa: PTH111
            forms.append(unescape_bytes(name))
            places = [folder / form for folder in folders for form in forms]
            reference["file"] = str(next(filter(os.path.exists, places), places[0]))


def _explain_error(error: Exception, text: str) -> str:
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
    hint = next((f"; {tip}" for pattern, tip in hints.items() if re.search(pattern, line)), "")
    return f"{error}{hint}\n  {line[:200]}"

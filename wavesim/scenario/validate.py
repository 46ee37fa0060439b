"""Validation of a scenario document, with one message that lists all of its errors."""

import difflib
import reprlib
from collections.abc import Iterator, Sequence
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from wavesim.errors import ScenarioError
from wavesim.scenario.base import Table
from wavesim.scenario.document import Document, missing_files
from wavesim.scenario.tables import GridScenario, MatrixScenario, Scenario

_MAX_ERRORS = 1000  # finding the closest valid key for every error is slow

# These replace the messages of pydantic that are phrased in terms of Python and not of TOML.
_MESSAGES = {
    "dict_type": "must be a table, such as {{ x = 100.0, z = 50.0 }}",
    "model_type": "must be a table",
    "model_attributes_type": "must be a table",
    "float_type": "must be a number",
    "int_type": "must be a whole number",
    "bool_type": "must be true or false",
    "string_type": "must be text in quotes",
    "too_short": "needs at least {min_length} value(s)",
    "too_long": "takes at most {max_length} values",
    "string_pattern_mismatch": "must be made of letters, digits, spaces and _ . + -",
    "union_tag_invalid": "needs a kind out of {expected_tags}",
    "union_tag_not_found": "needs a kind",
}


def validate(document: Document) -> Scenario:
    misspelt = "grid" not in document and difflib.get_close_matches("operator", map(str, document))
    root = MatrixScenario if "operator" in document or misspelt else GridScenario
    try:
        return root.model_validate(document)
    except ValidationError as error:
        lines = dict.fromkeys(_describe_errors(root, error.errors()[:_MAX_ERRORS]))
    raise ScenarioError(*lines, *missing_files(document))


def _describe_errors(root: type[Table], errors: list[ErrorDetails]) -> Iterator[str]:
    misspelt = set()  # a misspelt key is reported as unknown, and not also as missing
    for error in errors:
        if error["type"] == "extra_forbidden":
            *table, name = error["loc"]
            known = _locate(root, table)[1]
            lowered = {key.lower(): key for key in known}
            matches = difflib.get_close_matches(str(name).lower(), lowered, 1)
            near = [lowered[key] for key in matches]
            misspelt.add((*table, *near))
            hint = f"did you mean {near[0]}?" if near else f"the keys here are {', '.join(known)}"
            yield f"{_locate(root, error['loc'])[0]}: unknown key; {hint}"
    for error in errors:
        key, kind = _locate(root, error["loc"])[0], error["type"]
        if kind == "missing":
            if error["loc"] not in misspelt:
                yield f"{key}: is missing; add it"
        elif kind == "value_error":
            yield from (f"{key}: {text}" for text in error["ctx"]["error"].args)
        elif error["loc"][-1:] == ("[key]",):
            yield f"{key}: is not an axis; the axes are x, y and z"
        elif kind not in ("extra_forbidden", "default_factory_not_called"):
            text = error["msg"].replace("Input should", "must").replace(f"1{'0' * 30}", "1e30")
            if kind in _MESSAGES:
                text = _MESSAGES[kind].format(**error.get("ctx", {}))
            yield f"{key}: {text}; found {reprlib.repr(error['input'])}"


def _locate(root: type[Table], location: Sequence[str | int]) -> tuple[str, list[str]]:
    """Return the dotted key for an error's location, and the valid keys of the table there."""
    tables: list[type[Table]] = [root]
    parts = []
    for part in (part for part in location if part not in ("<one>", "<each>")):
        if len(tables) > 1 and isinstance(part, str):  # the tag of a union
            tag = part.strip("<>").lower()
            tables = [table for table in tables if table.__name__.lower() == tag]
        elif not str(part).startswith(("<", "[key]")):
            parts.append(str(part))
            if isinstance(part, str):
                field = tables[0].model_fields.get(part) if tables else None
                tables = list(dict.fromkeys(_tables_in(field.annotation))) if field else []
    fields = tables[0].model_fields if tables else {}
    known = [field.alias or name for name, field in fields.items() if name != "data"]
    return ".".join(parts), known


def _tables_in(annotation: Any) -> Iterator[type[Table]]:
    if isinstance(annotation, type) and issubclass(annotation, Table):
        yield annotation
    for argument in get_args(annotation):
        yield from _tables_in(argument)

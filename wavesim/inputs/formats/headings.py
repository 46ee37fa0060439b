"""The names and units in the headings of a text table."""

import re
from pathlib import Path
from typing import NamedTuple

from wavesim.errors import ScenarioError

_HEADING = re.compile(r"(?P<name>|.*?\S)\s*+(?:[(\[](?P<unit>[^()\[\]]*)[)\]])?", re.DOTALL)
_UNIT = re.compile(r"[(\[]?(([kcmuµM]?(m|s|g|Pa|N|V)|ft|ns|sec)(/(u?s|c?m3))?)[)\]]?")
_SHOT = re.compile(r"^shot[ _-]?(s|id|no\.?|nr\.?|num|number|index|#)$")
_ALIASES = {
    r"^([a-z]+|rise_time)(?:_| in | ?/ ?| )([kcmuµ]?m|ft|[muµn]?s|sec)$": r"\1 (\2)",
    r"^depth\b": "z",
    r"^(t|times)\b": "time",
    r"^(delay|weight|area|moment)s\b": r"\1",
    r"^rise ?time\b": "rise_time",
}


class Heading(NamedTuple):
    name: str  # in lower case
    unit: str | None


def parse_heading(cell: str, aliases: bool = False) -> Heading:
    """Split a heading such as X (km). With `aliases`, also understand x_km, depth and t."""
    for pattern, replacement in _ALIASES.items() if aliases else ():
        cell = re.sub(pattern, replacement, cell, flags=re.IGNORECASE)
    if match := _HEADING.fullmatch(cell):
        return Heading(_SHOT.sub("shot", match["name"].lower()), match["unit"])
    return Heading(cell, None)


def find_column(
    path: Path, cells: list[str], name: str, aliases: bool
) -> tuple[int, str | None] | None:
    """Return the index and the unit of a column. Its plain name comes before an alias."""
    for alias in False, aliases:
        headings = (parse_heading(cell, alias) for cell in cells)
        found = [(index, unit) for index, (other, unit) in enumerate(headings) if other == name]
        if len(found) > 1:
            raise ScenarioError(f"{path} has two columns named {name}")
        if found:
            return found[0]
    return None


def parse_units(cells: list[str]) -> list[str | None]:
    """Return the units in a row, or an empty list if it holds anything else, such as bad values."""
    found = [match[1] if (match := _UNIT.fullmatch(cell)) else None for cell in cells]
    others = {cell for unit, cell in zip(found, cells, strict=True) if not unit}
    return found if any(found) and others <= {"", "-", "[-]", "#"} else []


def unit_of_title(text: str) -> str | None:
    """Return the unit in a line such as "vp (km/s)" or "km/s", above a single column."""
    match = _HEADING.fullmatch(text)
    unit = match and (match["unit"] or match["name"] * ("/" in match["name"]))
    return next(iter(parse_units([unit or ""])), None)

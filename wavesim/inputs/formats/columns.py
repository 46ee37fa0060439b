"""Reading of the columns of a text table by their headings.

A line that may be a row or a comment, or whose cells may belong to other columns, is an error.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from wavesim.errors import ScenarioError
from wavesim.inputs.formats.base import LabelledArray
from wavesim.inputs.formats.cells import (
    MAX_TITLES,
    Line,
    Row,
    is_number,
    line_error,
    parse_rows,
    split,
    split_rows,
    thousands_warning,
)
from wavesim.inputs.formats.headings import find_column, parse_heading, parse_units

_FREE_TEXT = re.compile(r"(comment|note|remark|description)s?", re.IGNORECASE)
_NAME = re.compile(r"name|station|sta|id|label", re.IGNORECASE)
_SUMMARY = re.compile(r"(grand )?(totals?|sum|mean|average):?", re.IGNORECASE)
_PROSE = re.compile(r"of|the|in|for|and|are|(position|coordinate|location)s", re.IGNORECASE)


@dataclass(frozen=True)
class Header:
    """A line that names the needed columns, with the lines around it."""

    path: Path
    line: Line
    above: list[Line]
    below: list[Line]
    separator: str
    cells: list[str]
    aliases: bool  # whether the needed columns go by other names, such as depth

    @property
    def row_width(self) -> int:
        rows = (split(line.text, self.separator) for line in self.below if not line.is_comment)
        return len(next(rows, []))

    @property
    def is_prose(self) -> bool:
        return self.line.is_comment and any(map(_PROSE.fullmatch, self.cells))

    @property
    def fits(self) -> bool:
        return len(self.cells) == self.row_width and not self.is_prose

    def read(self, names: Sequence[str], aliases: bool = False) -> dict[str, LabelledArray]:
        """Read those of these columns that the table has."""
        found = {n: find_column(self.path, self.cells, n, aliases or self.aliases) for n in names}
        wanted = {name: column for name, column in found.items() if column}
        indices = [index for index, _ in wanted.values()]
        rows = split_rows(self.below, self.separator)
        units = parse_units(rows[0][1]) if rows else []
        rows = rows[bool(units) :]
        values = parse_rows(self.path, rows, indices, len(self.cells))
        if summary := next(filter(_SUMMARY.fullmatch, rows[-1][1]), None):
            problem = f"{summary!r} may sum up the rows above; remove the line, or rename it"
            raise line_error(self.path, rows[-1][0], problem)
        if self.separator == " ":  # spaces cannot mark an empty cell, and may stand inside one
            self._check_widths(rows, indices)
            self._check_names(rows, indices)
        if "x" in wanted and len(wanted) > 1:
            self._check_no_rows_above(indices)
        warning = self._check_commented_rows(rows, indices)
        hints, remarks = self._comments(first_row=rows[0][0])
        return {
            name: LabelledArray(
                column,
                unit or dict(enumerate(units)).get(index),
                warning=thousands_warning(self.path, rows, index) or warning,
                lines=[number for number, _ in rows],
                remarks=remarks,
                unit_hint=hints[index].strip("()[]") if hints else None,
            )
            for (name, (index, unit)), column in zip(wanted.items(), values.T, strict=True)
        }

    def has(self, name: str) -> bool:
        return find_column(self.path, self.cells, name, aliases=True) is not None

    def texts(self, names: Sequence[str]) -> dict[str, list[str]]:
        """Return the cells of those of these columns that the table has once, as they are."""
        rows = [row for _, row in split_rows(self.below, self.separator)]
        rows, headings = rows[bool(parse_units(rows[0])) :], [c.lower() for c in self.cells]
        indices = {name: headings.index(name) for name in names if headings.count(name) == 1}
        return {name: [[*row[k:], ""][0] for row in rows] for name, k in indices.items()}

    def _comments(self, first_row: int) -> tuple[list[str], list[Line]]:
        """Return the cells of a comment that may be a row of units, and the other remarks."""
        between = [at for at in self.below[:MAX_TITLES] if at.number < first_row and at.is_comment]
        cells = split(between[0].uncommented, self.separator) if between else []
        cells = cells if len(cells) == len(self.cells) else []
        spare_words = self.separator == " " and not self.fits  # such as "x z in km"
        return cells, self.above + [self.line] * spare_words + between[bool(parse_units(cells)) :]

    def _check_widths(self, rows: list[Row], indices: list[int]) -> None:
        # Words after the wanted headings may be parts of longer ones, such as "water depth".
        leading = max(indices) < len(indices) and len({len(row) for _, row in rows}) == 1
        if leading and not self.line.is_comment:
            return
        is_prose = self.is_prose
        for number, row in rows:
            is_whole = not is_prose and all(map(_FREE_TEXT.fullmatch, self.cells[len(row) :]))
            if not is_whole and sum(map(is_number, row)) != len(indices):
                raise line_error(
                    self.path,
                    number,
                    f"it is not clear which of its {len(row)} cells line {self.line.number} names; "
                    "give each column a heading of one word, or separate the cells with commas",
                )

    def _check_names(self, rows: list[Row], indices: list[int]) -> None:
        """Reject a name such as St 1 that fills two cells, and so fills an empty last column."""
        texts = [k for k in range(max(indices)) if not is_number(rows[0][1][k])]
        if not texts or len(self.cells) - 1 in indices:
            return
        names = [{row[k] for _, row in rows} for k in texts if _NAME.fullmatch(self.cells[k])]
        all_alike = len(rows) > 1 and 1 in map(len, names)
        if not all_alike and not _FREE_TEXT.fullmatch(self.cells[-1]):
            return
        for number, row in rows:
            if len(row) == len(self.cells) and is_number(row[-1]):
                name = " ".join(row[texts[-1] : texts[-1] + 2])
                problem = f"{name!r} may be one cell or two; separate the cells with commas"
                raise line_error(self.path, number, problem)

    def _looks_like_row(self, line: Line, indices: list[int]) -> bool:
        cells = split(line.text, self.separator)
        fits = max(indices) < len(cells) <= len(self.cells)
        return fits and all(is_number(cells[index]) for index in indices)

    def _check_no_rows_above(self, indices: list[int]) -> None:
        for line in self.above:
            if not line.is_comment and self._looks_like_row(line, indices):
                problem = "may be a row, but is above the headings; move it, or start it with #"
                raise line_error(self.path, line.number, problem)

    def _check_commented_rows(self, rows: list[Row], indices: list[int]) -> str | None:
        """Reject a name such as #2. Return a warning of what is more likely a row commented out."""
        comments = [line for line in self.below if re.match(r"\s*+[#%]\w", line.text)]
        warnings = []
        for line in comments:
            if line.is_comment and self._looks_like_row(line, indices):
                first = split(line.text, self.separator)[0]
                remedy = f"put {first} in double quotes if it is a row, or else a space after the #"
                if first[1].isdigit() and not is_number(rows[0][1][0]):
                    raise line_error(self.path, line.number, f"may be a row or a comment; {remedy}")
                warnings.append(f"{self.path}, line {line.number}: is skipped; {remedy}")
        return next(iter(warnings), None)


def find_headers(path: Path, lines: list[Line], needed: Sequence[str]) -> list[Header]:
    """Return the lines that name these columns, down to the first numbers below one of them."""
    headers: list[Header] = []
    for aliases in False, True:
        for position, line in enumerate(lines[:MAX_TITLES]):
            for separator in "\t;|, ":
                cells = split(line.uncommented, separator)
                names = {parse_heading(cell, at).name for cell in cells for at in {False, aliases}}
                if set(needed) <= names:
                    # A single column has no separator, so any comma in it is part of a number.
                    around = lines[:position], lines[position + 1 :]
                    mark = separator if len(cells) > 1 else ";"
                    headers.append(Header(path, line, *around, mark, cells, aliases))
                    break
            else:
                if headers and not line.is_comment and re.search(r"\b\d", line.text):
                    break
        if headers:
            break
    return headers


def find_header(path: Path, lines: list[Line], needed: Sequence[str]) -> Header:
    """Choose the header row among the titles and comments that also name these columns."""
    if not (headers := find_headers(path, lines, needed)):
        raise ScenarioError(
            f"{path} needs a header row that names the columns {', '.join(needed)}; "
            f"it starts with {lines[0].text[:80] if lines else ''!r}"
        )
    if plain := [header for header in headers if not header.line.is_comment]:
        return plain[-1]
    first, *others = [header for header in headers if header.fits] or headers[:1]

    def places(header: Header) -> list[object]:
        return [find_column(path, header.cells, name, header.aliases) for name in needed]

    for other in others:
        if places(other) != places(first):
            problem = f"names other columns or units than line {first.line.number}; remove one"
            raise line_error(path, other.line.number, problem)
    return first

"""Laying out planes on a page.

Sizes are worked out in inches. Matplotlib's layout engines are slow, and leave gaps around panels
of fixed shape.
"""

import math
import string
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wavesim.plots import style
from wavesim.plots.colours import Look
from wavesim.plots.planes import Cut, Panel

_FLATTEST = 6.0  # a side shorter than the longest by more than this is stretched
_NARROWEST = 6.4
_BARE = 0.32, 0.1  # room left of a panel without labels, and below it
_DIGIT = 0.08
_TITLE, _LINE, _EDGE = 0.32, 0.2, 0.25
_SIDE_BAR, _FOOT_BARS, _LEGEND_ROW = 0.95, 0.72, 0.24
_BAR = 0.13


@dataclass(frozen=True)
class _Tiling:
    """A tile holds the planes of one frame. Its sides are relative until `inches` scales them."""

    cells: Sequence[tuple[int, int]]  # the row and column of each plane
    widths: Sequence[float]
    heights: Sequence[float]
    columns: int
    rows: int
    margins: tuple[float, float]
    side: float  # room for a bar

    def tile(self, inches: float) -> tuple[float, float]:
        return (
            inches * sum(self.widths) + len(self.widths) * self.margins[0] + self.side,
            inches * sum(self.heights) + len(self.heights) * (self.margins[1] + _TITLE),
        )

    def fit(self, width: float, height: float) -> float:
        """The most inches for a unit of length."""
        fixed = self.tile(0)
        return min(
            (width / self.columns - fixed[0]) / sum(self.widths),
            (height / self.rows - fixed[1]) / sum(self.heights),
        )


class Page:
    """Tiles in reading order, all at one scale, as large as fit `room`.

    `bars` are shared by all tiles; with `own_bars` each has room for one beside it. Tiles come in
    sets of `together`, which a row does not split.
    """

    def __init__(
        self,
        cuts: Sequence[Cut],
        count: int,
        room: tuple[float, float],
        *,
        title: str,
        bars: Sequence[Look] = (),
        own_bars: bool = False,
        together: int = 1,
        legend_rows: int = 0,
    ) -> None:
        self._count, self._together, self._shared = count, together, len(cuts) == 1 and not own_bars
        self._sides, notes = _sides(cuts)
        self._labelled = 0.36 + _DIGIT * max(_digits(cut, cut.shown[0]) for cut in cuts), 0.5
        self._tiling = tiling = max(
            self._tilings(cuts, own_bars), key=lambda each: round(each.fit(*room), 6)
        )
        self._inches = max(tiling.fit(*room), 1.2)
        tile_width, tile_height = tiling.tile(self._inches)
        outer = [full - own for full, own in zip(self._labelled, tiling.margins, strict=True)]
        used = tiling.columns * tile_width + outer[0] + _EDGE
        width = max(used, _NARROWEST, 2.4 * len(bars))
        lines = textwrap.wrap("; ".join(filter(None, [title, *notes])), int(11 * (width - 1)))
        self._left, self._top = (width - used) / 2 + outer[0], 0.05 + _LINE * len(lines)
        foot = self._top + tiling.rows * tile_height + outer[1]
        height = foot + _FOOT_BARS * bool(bars) + _LEGEND_ROW * legend_rows + 0.05
        self.figure = Figure(figsize=(width, height))
        if lines:
            self.figure.suptitle("\n".join(lines), y=1 - 0.08 / height)
        self._add_bars(bars, foot + 0.08)
        self._legend_top = 1 - (foot + _FOOT_BARS * bool(bars)) / height

    def panels(self, number: int, cuts: Sequence[Cut]) -> list[Panel]:
        """Those of one tile."""
        tiling, (left, top), panels = self._tiling, self._corner(number), []
        for cut, (row, column) in zip(cuts, tiling.cells, strict=True):
            axes = self._axes(
                left + self._inches * sum(tiling.widths[:column]) + column * tiling.margins[0],
                top + self._inches * sum(tiling.heights[:row]) + row * (tiling.margins[1] + _TITLE),
                *(self._inches * self._sides[axis] for axis in reversed(cut.shown)),
            )
            has_left = not self._shared or number % tiling.columns == 0
            has_bottom = not self._shared or number + tiling.columns >= self._count
            axes.locator_params(steps=[1, 2, 5, 10], min_n_ticks=2)
            width = self._inches * self._sides[cut.shown[1]]
            labels = int(width / (_DIGIT * _digits(cut, cut.shown[1]) + 0.15))
            axes.locator_params("x", nbins=min(max(labels, 1), 9))
            axes.tick_params(labelleft=has_left, labelbottom=has_bottom)
            axes.set_ylabel(cut.scale.label(cut.shown[0]) * has_left)
            axes.set_xlabel(cut.scale.label(cut.shown[1]) * has_bottom)
            axes.set_title(", ".join(cut.place))
            panels.append(Panel(axes, cut))
        return panels

    def name(self, number: int, panels: Sequence[Panel], words: str) -> None:
        """Titles a tile's first panel, with a letter to cite if there are other tiles."""
        first = panels[self._tiling.cells.index((0, 0))]
        letter = f"({string.ascii_lowercase[number]}) " * (self._count > self._together)
        first.axes.set_title(letter + ", ".join(filter(None, [words, *first.cut.place])))

    def bar_beside(self, number: int, look: Look) -> None:
        tiling, (left, top) = self._tiling, self._corner(number)
        width, height = tiling.tile(self._inches)
        width, height = width - tiling.margins[0] - _SIDE_BAR, height - tiling.margins[1] - _TITLE
        length = min(max(height, 1.0), 3.5)
        look.bar(
            self._axes(left + width + 0.15, top + (height - length) / 2, _BAR, length), "vertical"
        )

    def legend(self, marks: Iterable[Artist]) -> None:
        named = {str(mark.get_label()): mark for mark in marks}
        if named:
            columns = int(self.figure.get_figwidth() // 1.6)
            self.figure.legend(
                list(named.values()),
                list(named),
                loc="upper center",
                bbox_to_anchor=(0.5, self._legend_top),
                ncols=min(columns, len(named)),
                borderaxespad=0,
                borderpad=0.3,
                columnspacing=1.2,
                handletextpad=0.5,
            )

    def _tilings(self, cuts: Sequence[Cut], own_bars: bool) -> Iterable[_Tiling]:
        down, across = ([self._sides[cut.shown[k]] for cut in cuts] for k in (0, 1))
        tiles = [([(0, k) for k in range(len(cuts))], across, [max(down)])]
        if (
            len(cuts) == 3 and self._count == self._together
        ):  # or unfolded like a box, with the plan above the sections
            tiles.append(([(1, 0), (1, 1), (0, 0)], across[:2], [down[2], down[0]]))
        margins = _BARE if self._shared else self._labelled
        for columns in range(1, self._count + 1):
            if columns == 1 or columns % self._together == 0:
                rows = math.ceil(self._count / columns)
                for tile in tiles:
                    yield _Tiling(*tile, columns, rows, margins, _SIDE_BAR * own_bars)

    def _corner(self, number: int) -> tuple[float, float]:
        """Of a tile's first panel, from the top left of the page."""
        row, column = divmod(number, self._tiling.columns)
        width, height = self._tiling.tile(self._inches)
        left = self._left + column * width + self._tiling.margins[0]
        return left, self._top + row * height + _TITLE

    def _add_bars(self, bars: Sequence[Look], top: float) -> None:
        width = self.figure.get_figwidth()
        pitch = min((width - 0.4) / max(len(bars), 1), 3.4)
        for number, look in enumerate(bars):
            left = width / 2 + (number - len(bars) / 2) * pitch + 0.25
            look.bar(self._axes(left, top, pitch - 0.5, _BAR), "horizontal")

    def _axes(self, left: float, top: float, width: float, height: float) -> Axes:
        across, down = self.figure.get_size_inches()
        return self.figure.add_axes(
            (left / across, 1 - (top + height) / down, width / across, height / down)
        )


def _digits(cut: Cut, axis: str) -> int:
    """In its longest tick label, at a guess. Map coordinates have many."""
    first, last = style.edges(cut.along(axis))
    decimals = max(math.ceil(-math.log10((last - first) / 9)), 0)
    return max(4, *(len(f"{end:.{decimals}f}") for end in (first, last)))


def _sides(cuts: Sequence[Cut]) -> tuple[dict[str, float], list[str]]:
    """The length of each axis as drawn, with the longest as 1, and a note of those stretched."""
    true = {axis: np.ptp(style.edges(cut.along(axis))) for cut in cuts for axis in cut.shown}
    true = {axis: length / max(true.values()) for axis, length in true.items()}
    factors = {axis: math.ceil(1 / _FLATTEST / length - 1e-9) for axis, length in true.items()}
    notes = [f"{axis} is stretched {factor:,}×" for axis, factor in factors.items() if factor > 1]
    return {axis: float(true[axis] * factors[axis]) for axis in true}, notes

"""The strengths and time signals of sources.

A pressure source is s(t) δ on the right of p_tt / c² - ∇²p. In a first-order system that is a
volume injection rate q = δ ∫s dt / ρ. A force is f = s δ, and a moment tensor f = -s M·∇δ.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse

from wavesim.arrays import Array, Matrix
from wavesim.physics.grid import Grid
from wavesim.physics.interpolation import lagrange
from wavesim.physics.terms import Expression, total
from wavesim.physics.time_dispersion import Transform
from wavesim.physics.wavelets import Sampled, Wavelet

# More distinct delays than this are interpolated from a table with so many entries in the
# wavelet's shortest period. A cubic through four of those is good to 1e-4.
_MANY_DELAYS, _KNOTS_PER_PERIOD = 1024, 25
_MANY_TABLES = 16  # fewer stay apart, so that a message can name the one at fault
DIPOLE_CELLS = 1 / 8  # between the two poles of a dipole


def strengths(
    grid: Grid, kind: str, areas: Array | None, vp: Array, vs: Array, rho: Array
) -> Array:
    """Return the factor of each point's source term, given the medium at the points.

    `areas` is given if the points sample a surface. They share a force or moment by area. A sheet
    of pressure sources radiates (c/2) ∫s dt to either side, so a surface that is to radiate the
    wavelet takes 2/c of its time derivative per unit area. In a solid it takes more, by the ratio
    of the P-wave modulus to the bulk modulus.
    """
    # δ in one cell, times the h that the coefficients divide by.
    delta = grid.finest / math.prod(axis.spacing for axis in grid.axes)
    if kind != "pressure":
        return delta * (np.ones_like(vp) if areas is None else areas / areas.sum())
    bulk_share = 1 - 2 * (1 - 1 / len(grid.axes)) * (vs / vp) ** 2
    sheet = 1 if areas is None else 2 * areas / (vp * bulk_share)
    return sheet * delta * (1 if grid.stencil.staggered else grid.finest) / rho


def dipole_strengths(grid: Grid, areas: Array, rho: Array) -> Array:
    """Return the strengths of a sheet of dipoles that radiates the wavelet to its front.

    Each point has two poles, the front one first, and a moment of twice its area.
    """
    moments = 2 * areas * strengths(grid, "pressure", None, np.ones(()), np.zeros(()), rho)
    poles = moments[..., None] * np.array([1, -1]) / (DIPOLE_CELLS * grid.finest)
    return np.asarray(poles.reshape(len(moments), -1))


def double_couple(strike: Array, dip: Array, rake: Array) -> dict[str, Array]:
    """Return the tensor of a unit moment. As in Aki and Richards, x is north, y east and z down."""
    along = np.cos(strike), np.sin(strike), 0
    up_dip = np.cos(dip) * np.sin(strike), -np.cos(dip) * np.cos(strike), -np.sin(dip)
    normal = -np.sin(dip) * np.sin(strike), np.sin(dip) * np.cos(strike), -np.cos(dip)
    slip = [np.cos(rake) * a + np.sin(rake) * u for a, u in zip(along, up_dip, strict=True)]
    pairs = itertools.combinations_with_replacement(enumerate("xyz"), 2)
    tensor = {a + b: slip[i] * normal[j] + slip[j] * normal[i] for (i, a), (j, b) in pairs}
    return {pair: part * (np.abs(part) > 1e-12) for pair, part in tensor.items()}


def delay_spacing(wavelet: Wavelet) -> float | None:
    """Return the spacing of the table of delays, or None if the points cannot share one."""
    if wavelet.spectrum and wavelet.columns == 1:
        return 1 / (_KNOTS_PER_PERIOD * wavelet.spectrum.highest)
    return None


@dataclass(frozen=True)
class SourceGroup:
    """The points of one [[sources]] table. `delays` and `weights` have one row, or one a shot."""

    key: str
    kind: str
    is_surface: bool
    pattern: Expression
    positions: Array  # (shot, point, axis)
    wavelet: Wavelet
    delays: Array  # (shot, point)
    weights: Array  # (shot, point): the amplitude times the strength
    delay_spacing: float | None
    term_weights: Sequence[Array] = ()  # of each term of the pattern, if they vary by point
    rise_times: Array | None = None  # the lengths of triangles, with which the wavelet is smoothed
    has_dipoles: bool = False  # whether it is a surface whose points are pairs of opposite poles
    is_reversed: bool = False  # whether its wavelet is another run's traces

    @property
    def wavelet_key(self) -> str:
        return f"{self.key}.{'time_reversal' if self.is_reversed else 'wavelet'}"

    @property
    def varies_by_shot(self) -> bool:
        """Whether the weights of its signals on the grid do."""
        arrays = self.delays, self.weights, *self.term_weights
        return bool(self.positions.strides[0]) or any(len(values) > 1 for values in arrays)

    @cached_property
    def most_signals(self) -> int:
        return max(len(self._distinct(shot)[0]) for shot in range(len(self.delays)))

    @property
    def shares_signals(self) -> bool:
        """Whether all shots have the same ones."""
        rows = len(self.delays), 1 if self.rise_times is None else len(self.rise_times)
        return rows == (1, 1) and not self.wavelet.varies_by_shot

    def shares(self, shot: int) -> Matrix:
        """Return the weight of each distinct signal at each point, as (point, signal)."""
        weights = self.weights[shot % len(self.weights)]
        return scipy.sparse.diags_array(weights) @ self._distinct(shot)[1]

    def weights_of_terms(self, shot: int) -> list[Array]:
        return [weights[shot % len(weights)] for weights in self.term_weights]

    def signals(
        self, shot: int, steps: int, dt: float, staggered: bool, transform: Transform | None = None
    ) -> Array:
        """Return the distinct signals, as (step, signal).

        Row n serves the step that ends at sample n. Row zero serves the initial half step.
        """
        columns, delays = self._distinct(shot)[0].T

        def true(times: Array) -> Array:
            return self.wavelet.delayed(times * dt, dt, shot, columns.astype(int), delays)

        def sample(count: int, halves: bool = False) -> Array:
            if transform:
                return transform.forward(true, count, halves)
            return true(np.arange(count) + 0.5 * halves)

        if self.kind != "pressure":
            values = sample(steps + 1)
            values[0] *= 2  # the initial half step halves it, and it must count in full
            return values
        if self.is_surface and not self.has_dipoles:
            values = np.diff(sample(steps, halves=True), axis=0, prepend=0) / dt
        else:
            values = sample(steps)
        values = np.cumsum(values, axis=0) * dt if staggered else values
        return np.pad(values, [(1, 0), (0, 0)])

    def _distinct(self, shot: int) -> tuple[Array, Matrix]:
        """Return each signal's wavelet column and delay, and the points' shares in the signals."""
        return self._first_distinct if self.shares_signals else self._find_distinct(shot)

    @cached_property
    def _first_distinct(self) -> tuple[Array, Matrix]:
        return self._find_distinct(0)

    def _find_distinct(self, shot: int) -> tuple[Array, Matrix]:
        delays = self.delays[shot % len(self.delays)]
        point, shares, spacing = np.arange(len(delays)), np.ones(len(delays)), self.delay_spacing
        column = point * self.wavelet.columns // len(delays)  # an element's points share one
        if spacing and self.rise_times is not None:
            point, shares, lags = _triangles(self.rise_times[shot % len(self.rise_times)], spacing)
            delays = delays[point] + lags
        if spacing and (self.rise_times is not None or len(np.unique(delays)) > _MANY_DELAYS):
            knots = np.floor(delays / spacing)[:, None] + np.arange(-1, 3)
            cubic = lagrange(knots - delays[:, None] / spacing, np.isfinite(knots))[0]
            point, shares = point.repeat(4), (shares[:, None] * cubic).ravel()
            delays = knots.ravel() * spacing
        has_columns = column.any()  # real numbers sort much faster than complex ones
        keys = column[point] + 1j * delays if has_columns else delays + 0.0  # without -0
        wanted = np.unique(keys)
        matrix = scipy.sparse.csr_array((shares, (point, wanted.searchsorted(keys))))
        pairs = (wanted.real, wanted.imag) if has_columns else (np.zeros(len(wanted)), wanted)
        return np.column_stack(pairs), matrix


def merged(groups: Sequence[SourceGroup]) -> list[SourceGroup]:
    """Join many tables of forces or moments that share a wavelet, as a fault's patches may be.

    The joint group has the key of the first. It is planned and injected as one table of points is.
    """
    alike: dict[object, list[SourceGroup]] = defaultdict(list)
    for group in groups:
        is_plain = not (group.is_surface or group.term_weights) and group.rise_times is None
        joins = is_plain and group.kind != "pressure" and not isinstance(group.wavelet, Sampled)
        alike[(group.kind, group.wavelet) if joins else group.key].append(group)
    if max(map(len, alike.values()), default=0) <= _MANY_TABLES:
        return list(groups)
    return [_joined(parts) if len(parts) > 1 else parts[0] for parts in alike.values()]


def _joined(groups: Sequence[SourceGroup]) -> SourceGroup:
    def side_by_side(arrays: Sequence[Array]) -> Array:
        rows = max(map(len, arrays))
        return np.concatenate([np.broadcast_to(a, (rows, *a.shape[1:])) for a in arrays], axis=1)

    factors = [{term.operand: term.factor for term in group.pattern.terms} for group in groups]
    operands = list(dict.fromkeys(operand for own in factors for operand in own))
    counts, shots = [group.positions.shape[1] for group in groups], len(groups[0].positions)
    positions = side_by_side([g.positions[: None if g.positions.strides[0] else 1] for g in groups])
    return replace(
        groups[0],
        pattern=total(operands),
        positions=np.broadcast_to(positions, (shots, *positions.shape[1:])),
        delays=side_by_side([group.delays for group in groups]),
        weights=side_by_side([group.weights for group in groups]),
        term_weights=[
            np.repeat([own.get(x, 0.0) for own in factors], counts)[None] for x in operands
        ],
    )


def _triangles(lengths: Array, spacing: float) -> tuple[Array, Array, Array]:
    """Return a quadrature for triangles of unit area, as each node's triangle, weight and time.

    Each half is split into pieces of at most four times the spacing, with two Gauss points each.
    """
    pieces = 2 * np.maximum(np.ceil(lengths / (8 * spacing)), 1).astype(int)
    which = np.arange(len(lengths)).repeat(pieces)
    piece = np.arange(len(which)) - (pieces.cumsum() - pieces)[which]
    share = (piece[:, None] + 0.5 + np.array([-0.5, 0.5]) / math.sqrt(3)) / pieces[which, None]
    weights = (1 - np.abs(2 * share - 1)) / pieces[which, None]
    return which.repeat(2), weights.ravel(), (share * lengths[which, None]).ravel()

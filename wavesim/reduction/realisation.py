"""Turns the responses to the training pulse into a small recurrence that cannot grow.

Every output is a linear function of the inputs' *history*, u[n-1], u[n-2] and so on. Within the
band and the trained time, histories lie in a small space, which those of the pulse span. A step
shifts the history, and projected on that space it is a small matrix. A shift never lengthens a
vector and neither does a projection, so its norm is at most one.

Balanced truncation then drops what the outputs do not need. It works in coordinates in which the
state's norm is that of all its future outputs, and so keeps the bound on the norm.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.linalg
import scipy.sparse

from wavesim.arrays import Array, Matrix
from wavesim.backends import host
from wavesim.physics.wavelets import ramp
from wavesim.reduction.streaming import FAINT
from wavesim.reduction.target import Target
from wavesim.reduction.training import Responses

Channels = str | tuple[str, str]  # a field of the basis; or the receivers' name, and a field
_LEAST_HISTORY = 1e-3  # of the tolerance: the faintest part of the pulse's histories that is kept
_NOISE = 0.03  # of the tolerance: what the responses may hold that is not linear in the history
_SHARE = 0.4  # of the tolerance, which the truncation may take
_SPONGE = 12.0  # nepers, by which an input fades once it is older than the run
_LEAST_OBSERVED = 1e-11  # of the Gramian, which is added so that it is definite despite rounding
_BURSTS = 0.1, 0.3, 0.5, 0.65, 0.8  # their frequencies, as shares of the top of the band


@dataclass(frozen=True)
class Model:
    """x[n+1] = A x[n] + B u[n], with a matrix that gives each set of channels from x."""

    A: Array
    B: Array
    outputs: Mapping[Channels, Array]

    @property
    def rank(self) -> int:
        return len(self.A)

    def truncated(self, rank: int) -> "Model":
        outputs = {key: C[:, :rank] for key, C in self.outputs.items()}
        return Model(self.A[:rank, :rank], self.B[:rank], outputs)


def realise(target: Target, responses: Responses, rank: int | None) -> Model:
    """Return the model of that rank, or else the smallest that meets the tolerance."""
    A, b, sizes, to_state = _history_space(target, responses.times)
    found: dict[Channels, Array] = {**responses.fields, **responses.traces}  # type: ignore[dict-item]
    readouts = {key: y.mT @ to_state for key, y in found.items()}  # (input, channel, state)
    scales, weights = _weights(found)
    whole = _balanced(A, b, sizes, readouts, scales, weights)
    if rank is None:
        trial = _Trial(target, A, b, readouts, scales, weights)
        least, rank = 0, whole.rank  # the first fails, and the second passes
        while rank - least > max(rank // 50, 1):
            middle = (least + 3 * rank) // 4 if least == 0 else (least + rank) // 2
            passes = trial.error(whole.truncated(middle)) <= _SHARE * target.tolerance
            least, rank = (least, middle) if passes else (middle, rank)
    return whole.truncated(max(min(rank, whole.rank), 1))


def _history_space(target: Target, times: Array) -> tuple[Array, Array, Array, Array]:
    """Return A and b for one input, and the RMS of each state under the pulse.

    The last array is (time, state). It turns an output's responses at `times` into its row of C.
    """
    pulse, dt, count = target.pulse, target.dt, len(times)
    later = np.arange(times[-1], times[-1] - pulse.onset, times[1])[1:]
    host.check_memory("reducing it", 64 * (len(target.inputs) * (count + len(later))) ** 2)
    histories = _histories(target, np.append(times, later))
    # No input is older than the run. Beyond that age a sponge absorbs the history, since an echo
    # from the end of the space would take as many states as there are.
    age = (np.arange(histories.shape[1]) - target.steps) * dt / -pulse.onset
    kept = np.exp(-2 * _SPONGE * ramp(age, 1) * dt / -pulse.onset)
    shifted = histories[:, 1:].multiply(kept[1:]) @ histories[:, :-1].T
    sizes, vectors = _svd(histories, target.tolerance)
    mixing = vectors / sizes  # of the histories, into orthonormal ones
    faded = (histories[:count].multiply(1 - ramp(age, 0.7)) @ histories.T).toarray()
    to_state = _fit(histories[:count], target.tolerance) @ faded @ mixing
    newest = histories[:, [0]].toarray()[:, 0]
    return mixing.T @ (shifted @ mixing), newest @ mixing, sizes, to_state


def _histories(target: Target, times: Array) -> Matrix:
    """Return the pulse at t - dt, t - 2 dt and so on, for each time t from its onset."""
    pulse, dt = target.pulse, target.dt
    lags = np.floor(times / dt).astype(int)[:, None] - np.arange(2 * pulse.lag(dt) + 1)
    time, tap = np.nonzero(lags > 0)
    values = pulse.at(times[time] - lags[time, tap] * dt + pulse.onset)
    return scipy.sparse.csr_array((values, (time, lags[time, tap] - 1)))


def _svd(histories: Matrix, tolerance: float) -> tuple[Array, Array]:
    """Return the singular values that matter, in ascending order, and the left vectors."""
    squares, vectors = np.linalg.eigh((histories @ histories.T).toarray())
    kept = squares > max(_LEAST_HISTORY * tolerance, 1e-6) ** 2 * squares[-1]
    return np.sqrt(squares[kept]), vectors[:, kept]


def _fit(histories: Matrix, tolerance: float) -> Array:
    """Return the matrix from an output's responses to its impulse response, as a sum of histories.

    The least-squares fit is regularised. It also takes the running sums, which are the responses to
    a step. Otherwise a small error at zero frequency would last for ever beside a load that stays.
    """
    sizes, states = _svd(histories, tolerance)
    weighted = states + states.cumsum(axis=0)[::-1].cumsum(axis=0)[::-1]
    normal = states.T @ weighted + np.diag((_NOISE * tolerance * sizes[-1] / sizes) ** 2)
    return np.asarray(np.linalg.solve(normal, weighted.T).T / sizes**2 @ states.T)


def _weights(responses: Mapping[Channels, Array]) -> tuple[Array, dict[Channels, Array]]:
    """Return factors that make all inputs equally loud, and all fields and traces count alike."""
    norms = {key: np.linalg.norm(y, axis=1) for key, y in responses.items()}  # (input, channel)
    totals = np.array([np.linalg.norm(own, axis=1) for own in norms.values()])
    loudness = (totals / (totals.max(axis=1, keepdims=True) + 1e-300)).max(axis=0)
    scales, weights = 1 / np.where(loudness > 0, loudness, 1), {}
    for key, own in norms.items():
        each = np.linalg.norm(scales[:, None] * own, axis=0)
        if isinstance(key, str):
            each = np.full(len(each), np.linalg.norm(each))
        else:
            each = np.maximum(each, FAINT * each.max(initial=0)) * math.sqrt(len(each))
        weights[key] = 1 / np.where(each > 0, each, 1)
    return scales, weights


def _balanced(
    A: Array,
    b: Array,
    sizes: Array,
    readouts: Mapping[Channels, Array],
    scales: Array,
    weights: Mapping[Channels, Array],
) -> Model:
    """Join the inputs' copies of the recurrence, and order the states by how much they matter."""
    joined = {key: np.hstack(list(C)) for key, C in readouts.items()}
    weighted = np.vstack([weights[key][:, None] * C for key, C in joined.items()])
    gramian, power, order = weighted.T @ weighted, A, len(A)
    for _ in range(40):  # the observability Gramian, as a sum over ever twice as many steps
        later = (gramian.reshape(-1, order) @ power).reshape(len(scales), order, -1)
        gramian += (power.T @ later).reshape(gramian.shape)
        if np.linalg.norm(power := power @ power) < 1e-5:
            break
    gramian[np.diag_indices_from(gramian)] += _LEAST_OBSERVED * gramian.diagonal().max() + 1e-300
    factor = np.linalg.cholesky(gramian).T
    vectors = np.linalg.svd(factor * np.outer(scales, sizes).ravel())[0]
    left, right = vectors.T @ factor, scipy.linalg.solve_triangular(factor, vectors)
    stepped = left @ (A @ right.reshape(len(scales), order, -1)).reshape(right.shape)
    U, values, V = np.linalg.svd(stepped)  # rounding may have left some just over one
    B = left @ scipy.linalg.block_diag(*[b[:, None]] * len(scales))
    # In the inputs' units, the states might be too large or too small for single precision.
    scale = np.linalg.norm(B) + 1e-300
    outputs = {key: C @ right * scale for key, C in joined.items()}
    return Model(U * np.minimum(values, 1) @ V, B / scale, outputs)


class _Trial:
    """Compares a truncated model with the whole one, on wavelets all over the band."""

    def __init__(
        self,
        target: Target,
        A: Array,
        b: Array,
        readouts: Mapping[Channels, Array],
        scales: Array,
        weights: Mapping[Channels, Array],
    ) -> None:
        top, dt, self._weights = target.pulse.top, target.dt, weights
        self._stride = max(min(math.floor(1 / (2 * top * dt)), target.steps), 1)
        count = math.ceil(target.steps / self._stride)
        cycles = top * dt * np.arange(count * self._stride)[:, None]
        shared = np.exp(-((cycles - 10) ** 2) / 8) * np.cos(2 * np.pi * cycles * _BURSTS)
        shared = np.hstack([shared, np.exp(-((cycles - 3.5) ** 2) / 0.9)])
        own = [i.wavelet.at(cycles[:, 0] / top - i.delay, dt) for i in target.inputs]
        self._signals = [np.c_[shared, signal / (abs(signal).max() + 1e-300)] for signal in own]
        self._frames = [
            (area.fields, np.clip(np.rint(steps / self._stride).astype(int) - 1, 0, count - 1))
            for area, steps in target.snapshots
        ]
        states = self._states(A, b[:, None] * np.ones(len(own)))
        self._expected = {
            key: [_read(x, weights[key][:, None] * own) for x, own in zip(states, C, strict=True)]
            for key, C in readouts.items()
        }
        self._scales = scales

    def error(self, model: Model) -> float:
        """Return the worst relative error of any output, for any wavelet on any input."""
        states, worst = self._states(model.A, model.B), 0.0
        for key, expected in self._expected.items():
            C = self._weights[key][:, None] * model.outputs[key]
            pairs = zip(states, expected, strict=True)
            # These are mean squares, as (input, time, wavelet).
            errors = np.array([((_read(x, C) - y) ** 2).sum(axis=-1) for x, y in pairs])
            squares = np.array([(y**2).sum(axis=-1) for y in expected])
            errors, squares = (a * self._scales[:, None, None] ** 2 for a in (errors, squares))
            usual = np.median(squares.mean(axis=1), axis=1, keepdims=True)  # for each input
            floor = FAINT**2 * np.maximum(usual, FAINT**2 * usual.max()) + 1e-300
            for times in slice(None), *(at for fields, at in self._frames if key in fields):
                ratios = errors[:, times].mean(axis=1) / np.maximum(
                    squares[:, times].mean(1), floor
                )
                worst = max(worst, math.sqrt(ratios.max()))
        return worst

    def _states(self, A: Array, B: Array) -> Sequence[Array]:
        """Return each input's states at the end of every stride, as (time, wavelet, state)."""
        responses = [B]
        for _ in range(self._stride - 1):
            responses.append(A @ responses[-1])
        by_input = np.array(responses[::-1]).transpose(2, 0, 1)
        states = np.concatenate(
            [
                signals.reshape(-1, self._stride, signals.shape[1]).mT @ own
                for signals, own in zip(self._signals, by_input, strict=True)
            ],
            axis=1,
        )
        power = np.linalg.matrix_power(A, self._stride).T
        for before, state in itertools.pairwise(states):
            state += before @ power
        return np.split(states, len(self._signals), axis=1)


def _read(states: Array, C: Array) -> Array:
    """Return C times each state. This is one large product, where `@` takes many small ones."""
    return np.tensordot(states, C, (-1, -1))

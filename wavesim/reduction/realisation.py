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

from wavesim.arrays import Array
from wavesim.backends import host
from wavesim.reduction.streaming import FAINT
from wavesim.reduction.target import Target
from wavesim.reduction.training import Responses

Channels = str | tuple[str, str]  # a field of the basis; or the receivers' name, and a field
_LEAST_HISTORY = 1e-3  # of the tolerance: the faintest part of the pulse's histories that is kept
_NOISE = 0.01  # of the tolerance: what the responses may hold that is not linear in the history
_SHARE = 0.4  # of the tolerance, which the truncation may take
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
    model = whole.truncated(max(min(rank, whole.rank), 1))
    left, values, right = np.linalg.svd(model.A)  # rounding may have left some just over one
    return Model(left * np.minimum(values, 1) @ right, model.B, model.outputs)


def _history_space(target: Target, times: Array) -> tuple[Array, Array, Array, Array]:
    """Return A and b for one input, and the RMS of each state under the pulse.

    The last array is (time, state). It fits an output's responses at `times` by the states.
    """
    pulse, dt = target.pulse, target.dt
    host.check_memory("reducing it", 64 * (len(target.inputs) * len(times)) ** 2)
    # The history at time t holds the pulse at t - dt, t - 2 dt and so on, from its onset.
    lags = np.floor(times / dt).astype(int)[:, None] - np.arange(
        math.ceil(-2 * pulse.onset / dt) + 1
    )
    time, tap = np.nonzero(lags > 0)
    values = pulse.at(times[time] - lags[time, tap] * dt + pulse.onset)
    shape = len(times), int(lags.max()) + 1
    histories = scipy.sparse.csr_array((values, (time, lags[time, tap] - 1)), shape)
    squares, vectors = np.linalg.eigh((histories @ histories.T).toarray())
    least = max(_LEAST_HISTORY * target.tolerance, 1e-6)
    sizes = np.sqrt(squares[kept := squares > least**2 * squares[-1]])
    mixing = vectors[:, kept] / sizes  # of the histories, into orthonormal ones
    shifted = (histories[:, 1:] @ histories[:, :-1].T).toarray()
    # The fit is regularised. It also takes the running sums, which are the responses to a step.
    # Otherwise a small error at zero frequency would stay for ever beside a load that stays.
    weighted = (states := vectors[:, kept]) + states.cumsum(axis=0)[::-1].cumsum(axis=0)[::-1]
    normal = states.T @ weighted + np.diag((_NOISE * target.tolerance * sizes[-1] / sizes) ** 2)
    newest = histories[:, [0]].toarray()[:, 0]
    fit = np.linalg.solve(normal, weighted.T).T / sizes
    return mixing.T @ shifted @ mixing, newest @ mixing, sizes, fit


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
    reach = np.outer(scales, sizes).ravel()
    squares, vectors = np.linalg.eigh(gramian * reach * reach[:, None])
    count = max(int(np.sum(squares > 1e-13 * squares[-1])), 1)
    values = np.sqrt(np.maximum(squares[::-1][:count], 1e-300))  # the Hankel singular values
    right = reach[:, None] * vectors[:, ::-1][:, :count] / values
    left = (vectors[:, ::-1][:, :count] * values / reach[:, None]).T
    stepped = (A @ right.reshape(len(scales), order, count)).reshape(-1, count)
    B = left @ scipy.linalg.block_diag(*[b[:, None]] * len(scales))
    # The inputs' units may make the states so large or small that single precision would fail.
    unit = np.linalg.norm(B) + 1e-300
    return Model(left @ stepped, B / unit, {key: C @ right * unit for key, C in joined.items()})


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
            key: [x @ (weights[key][:, None] * own).T for x, own in zip(states, C, strict=True)]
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
            errors = np.array([((x @ C.T - y) ** 2).sum(axis=-1) for x, y in pairs])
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

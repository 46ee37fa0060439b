"""Estimates the phase error of a run, from central differences and from rounding."""

import math
from typing import NamedTuple

import numpy as np
import scipy.fft
import scipy.linalg
import scipy.sparse
import scipy.sparse.linalg

from wavesim.arrays import Array, DeviceArray, to_host
from wavesim.matrix import linalg
from wavesim.matrix.integrators import Explicit, FirstOrder
from wavesim.matrix.second_order import SecondOrder
from wavesim.matrix.system import System
from wavesim.quantities import quantity

NOTICEABLE = 0.05  # radians
_UNASKED = 0.01  # radians that are noticeable if "auto" has chosen the method
_LANCZOS_STEPS = 12
_MOST_SAMPLES, _MOST_COLUMNS = 1 << 20, 16  # of the input
_STATIC_CYCLES = 4  # in the whole input; what is slower counts as an offset
_MOST_FACTORISED = 100_000  # entries of K


class PhaseError(NamedTuple):
    rms: float  # in radians, weighted by energy; about the relative error of the velocity
    frequency: float  # that contributes most
    phase: float  # at that frequency

    def warnings(self, is_automatic: bool) -> list[str]:
        warning = (
            f"central differences put waves of {quantity(self.frequency, 'Hz', 3)} out of phase by "
            f"{self.phase:.2g} rad over this run; shorten time.dt, "
            'or set operator.method = "taylor"'
        )
        return [warning] * bool(self.rms > (_UNASKED if is_automatic else NOTICEABLE))


@np.errstate(all="ignore")
def of_central_differences(
    ode: SecondOrder, rule: Explicit, system: System, dt: float, steps: int
) -> PhaseError:
    """Return the largest error among the initial displacement, the initial velocity and the input.

    Each is weighted by the energy of the vibration that it starts. A rigid shift, a drift and a
    static deflection start none, so they cannot hide the error.
    """
    u = None if system.u is None else system.u[: min(steps + 1, _MOST_SAMPLES)]
    spectra = _initial_spectra(ode, rule, system.initial, u)
    if u is not None and len(u) > 1:
        spectra.append(input_spectrum(u, dt))
    return _worst(spectra, rule, dt, steps)


@np.errstate(all="ignore")
def of_input(u: DeviceArray, rule: Explicit, dt: float, steps: int) -> PhaseError:
    """Return the error of central differences for an input alone."""
    u = u[: min(steps + 1, _MOST_SAMPLES)]
    return _worst([input_spectrum(u, dt)] if len(u) > 1 else [], rule, dt, steps)


def _worst(spectra: list[tuple[Array, Array]], rule: Explicit, dt: float, steps: int) -> PhaseError:
    errors = [PhaseError(0, 0, 0)]
    for omega, energy in spectra:
        phase = omega * steps * dt * (omega * dt / rule.substeps) ** 2 / 24
        if 0 < energy.sum() < math.inf:
            squares = energy / energy.sum() * np.minimum(phase, 2) ** 2  # no wave is off by more
            worst = squares.argmax()
            errors.append(
                PhaseError(math.sqrt(squares.sum()), omega[worst] / math.tau, phase[worst])
            )
    return max(errors)


def _initial_spectra(
    ode: SecondOrder, rule: Explicit, initial: Array | None, u: Array | None
) -> list[tuple[Array, Array]]:
    """Return ω and the energy at each, for a random sum of the shots."""
    n, eps = ode.K.shape[0], np.finfo(float if initial is None else initial.dtype).eps
    start = np.zeros(2 * n) if initial is None else mixed(initial)
    load, negligible = np.zeros(ode.inputs), 0.0
    if u is not None and ode.B is not None:
        # An imbalance as small as a wavelet's onset starts nothing, beside what is to come.
        load, swing = mixed(to_host(u[0])), float(abs(u[:: len(u) // 1024 + 1] - u[0]).max())
        negligible = 0.01 * swing
    if not (start.any() or abs(load).max(initial=0) > negligible):
        return []
    y = np.concatenate([start, load, 0 * load])
    for update in rule.corrections.before:
        y = y + update.scale * (update.matrix @ y)
    applied, least = (0, 0) if ode.B is None else (ode.B @ load, negligible * linalg.largest(ode.B))
    x, v, spectra = y[:n], y[n : 2 * n], []
    # The acceleration has the modes of the vibration times ω, and its derivative times ω².
    for power, values, force, floor in (2, x, applied - ode.K @ x, least), (4, v, ode.K @ v, 0):
        rounding = 10 * eps * (abs(ode.K) @ abs(values)).max() if values.any() else 0
        if abs(force).max() > rounding and np.linalg.norm(force) > floor:
            omega, weight = _spectral_density(ode, force)
            spectra.append((omega, weight * (omega.min() / omega) ** power))
    return spectra


def mixed(shots: Array) -> Array:
    """Return a random sum of the shots, which stands for all."""
    if (shots == shots[0]).all():
        return np.asarray(shots[0])
    return np.asarray(np.random.default_rng(0).uniform(0.5, 1.5, len(shots)) @ shots / len(shots))


def _spectral_density(ode: SecondOrder, force: Array) -> tuple[Array, Array]:
    """Return the ω in the acceleration by a force, and their shares, by Lanczos quadrature."""
    K, scale = ode.free_part(ode.K), ode.M.diagonal() ** -0.5
    vector = scale * force / abs(scale * force).max()
    vector, previous = vector / np.linalg.norm(vector), 0 * vector
    diagonal, beside = list[float](), [0.0]
    for _ in range(_LANCZOS_STEPS):
        following = scale * (K @ (scale * vector)) - beside[-1] * previous
        diagonal.append(np.vdot(vector, following).real)
        following -= diagonal[-1] * vector
        beside.append(float(np.linalg.norm(following)))
        if not beside[-1] > 1e-8 * abs(diagonal[-1]):
            break
        previous, vector = vector, following / beside[-1]
    squares, vectors = scipy.linalg.eigh_tridiagonal(diagonal, beside[1:-1])
    moving = squares > 1e-14 * abs(squares).max()  # a load also accelerates a free body
    if not moving.any():
        return np.ones(1), np.zeros(1)
    return np.sqrt(squares[moving]), vectors[0, moving] ** 2


def input_spectrum(u: Array, dt: float) -> tuple[Array, Array]:
    """Return ω and the power at each. Differences leave out an offset, and its leakage."""
    some = u[:, :: -(-u.shape[1] // 4)]
    some = to_host(some[..., :: -(-some.shape[1] * some.shape[2] // _MOST_COLUMNS)])
    changes = np.diff(some.reshape(len(u), -1) / np.float64(abs(some).max()), axis=0)
    length = scipy.fft.next_fast_len(max(len(u), 1024))
    power = sum(abs(scipy.fft.fft(column, length)) ** 2 for column in changes.T)
    omega = math.tau * abs(scipy.fft.fftfreq(length, dt))
    return omega, power / np.maximum(np.sin(omega * dt / 2), math.pi * _STATIC_CYCLES / len(u)) ** 2


@np.errstate(all="ignore")
def of_rounding(
    ode: FirstOrder | SecondOrder, dtype: np.dtype, dt: float, steps: int, negligible: float
) -> float:
    """Return the radians that rounded coefficients may cost, or a quick bound if it is negligible.

    Rounding moves the ω² of a mode by up to eps |x|ᵀ |K| |x|. That matters most to the slowest
    mode, and a rigid-body mode may grow.
    """
    eps, duration = float(np.finfo(dtype).eps) / 2, dt * steps
    if isinstance(ode, FirstOrder):
        return eps * max(steps, linalg.largest(ode.A) * duration)
    fastest = np.nanmax(abs(ode.K).sum(axis=1) / abs(ode.M.diagonal()), initial=0)
    if (shift := math.sqrt(eps * fastest)) * duration > negligible:
        square, terms = slowest_mode(ode, factorise=ode.K.nnz <= _MOST_FACTORISED)
        shift = math.sqrt(square + eps * terms) - math.sqrt(square)
    return max(shift * duration, eps * steps)


@np.errstate(all="ignore")
def slowest_mode(ode: SecondOrder, factorise: bool) -> tuple[float, float]:
    """Return xᵀ K x and |x|ᵀ |K| |x| for a slow x with xᵀ M x = 1, taking M's diagonal for M.

    Inverse iteration finds x. Without a factorisation, it is the best among the translations of
    nodes with 1, 2, 3 or 6 degrees of freedom.
    """
    K, masses = ode.free_part(ode.K), abs(ode.M.diagonal())
    rows = np.flatnonzero((abs(K.diagonal()) > np.finfo(float).tiny * 1e16) & (masses > 0))
    if not len(rows):
        return 0, 0
    if len(rows) < len(masses):
        K, masses = K[rows][:, rows], masses[rows]
    if factorise:
        shifted = K + scipy.sparse.diags_array(1e-14 * abs(K.diagonal()))
        factors = scipy.sparse.linalg.splu(shifted.tocsc(), "MMD_AT_PLUS_A", 0.01)
        x = np.random.default_rng(0).standard_normal(len(rows)).astype(K.dtype)
        for _ in range(6):
            x = factors.solve(masses * x)
            x /= abs(x).max()
    else:
        trials = linalg.selection(rows % 6, 6)[:, np.flatnonzero(np.bincount(rows % 6))]
        reduced = (trials.T @ (K @ trials)).toarray()
        x = trials @ scipy.linalg.eigh(reduced, np.diag(masses @ trials))[1][:, 0]
    inertia = masses @ abs(x) ** 2
    return abs(np.vdot(x, K @ x)) / inertia, abs(x) @ abs(K) @ abs(x) / inertia

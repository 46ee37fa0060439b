"""The P waves of a line source in water over a transversely isotropic fluid, as plane waves.

The seabed is z = 0. In the rock, a plane wave obeys

    ρ ω² p / K = (N + A) p + A e        N = (k·n)²,  A = (1 + 2δ) (k² - N)
    ρ ω² e / K = 2η A (p + e)

so each horizontal wavenumber has a P wave and, under a tilted axis, an artefact. Both enter the
boundary conditions, but only the P wave is summed.
"""

import numpy as np
from exact_anisotropy import ricker_spectrum


def p_waves(water, rock, height, receivers, t, frequency=10.0, delay=0.15):
    """The pressure (time, receiver): the echo in the water, and the P wave in the rock.

    The source lies at x = 0, so high above the seabed.
    """
    span, (x, z) = 2 * t.max(), np.transpose(receivers)
    period = 1.5 * rock["vp"] * t.max() + np.abs(x).max()
    count = int(4 * frequency / water["vp"] * period)
    kx, found = 2 * np.pi / period * np.arange(-count, count + 1), np.zeros((len(t), len(x)))
    for number in range(int(3.6 * frequency * span)):
        omega = (2 * np.pi * (number + 0.5) + 7j) / span  # the damping keeps off the poles
        kz = 1j * np.sqrt(kx**2 - (omega / water["vp"]) ** 2)
        kz_rock, p, admittance = _transmitted(rock, omega, kx)
        total = 2 * kz / (kz + water["rho"] * admittance)
        up = (total - 1) * np.exp(1j * kz * np.abs(z)[:, None])
        down = total * p * np.exp(1j * kz_rock * np.abs(z)[:, None])
        waves = np.where(z[:, None] < 0, up, down) * np.exp(1j * (kx * x[:, None] + kz * height))
        spectrum = ricker_spectrum(omega, frequency) * (0.5j * waves / kz).sum(axis=1) / period
        found += 2 / span * (np.exp(-1j * omega * (t[:, None] - delay)) * spectrum).real
    return found


def _transmitted(rock, omega, kx):
    """For a unit pressure on the seabed: the P wave's kz and pressure, and the admittance."""
    tilt, nmo = np.radians(rock.get("tilt", 0.0)), 1 + 2 * rock["delta"]
    sin, cos, kappa = np.sin(tilt), np.cos(tilt), 2 * (rock["epsilon"] - rock["delta"]) / nmo
    w2, kx = (omega / rock["vp"]) ** 2, kx[:, None]

    def parts(kz):
        along, across = sin * kx + cos * kz, cos * kx - sin * kz
        return along, across, nmo * across**2

    # The determinant is a polynomial in kz, whose values on a circle give its coefficients.
    degree, radius = (4 if tilt else 2), np.abs(kx) + abs(w2) ** 0.5
    along, _, a = parts(radius * np.exp(2j * np.pi * np.arange(degree + 1) / (degree + 1)))
    powers = np.fft.fft((along**2 - w2) * (kappa * a - w2) - a * w2)
    companion = np.tile(np.eye(degree, k=1, dtype=complex), (len(kx), 1, 1))
    companion[:, -1] = -powers[:, :-1] / powers[:, -1:]
    roots = radius * np.linalg.eigvals(companion)
    order = np.argsort(np.where(roots.imag > 0, np.abs(roots), np.inf))
    kz = np.take_along_axis(roots, order[:, : degree // 2], 1)  # going down, the P wave first
    along, across, a = parts(kz)
    e = kappa * a / (w2 - kappa * a)  # over p; the two waves' must cancel on the seabed
    p = e[:, ::-1] / (e[:, ::-1] - e) if tilt else np.ones_like(e)
    flux = (p * (cos * along - sin * nmo * across * (1 + e))).sum(axis=1)
    return kz[:, 0], p[:, 0], flux / rock["rho"]

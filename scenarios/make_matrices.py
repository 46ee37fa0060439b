"""Writes the matrices of drum.toml, wave_packet.toml and bar.toml.

Usage: .venv/bin/python scenarios/make_matrices.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
import scipy.io
import scipy.linalg
import scipy.sparse
import scipy.special


def drum(folder, radius=0.18, speed=100.0, dt=2e-5, steps=2000):
    """The modes of a circular membrane, and their amplitudes after a dent is let go."""
    y, x = np.mgrid[-1:1:121j, -1:1:121j].reshape(2, -1)
    r, angle = np.hypot(x, y), np.arctan2(y, x)
    roots = [(m, root) for m in range(40) for root in scipy.special.jn_zeros(m, 15) if root < 45]
    # The dent lies on the x axis, so only the cosine modes ring.
    modes = np.stack(
        [scipy.special.jv(m, k * r) * np.cos(m * angle) * (r < 1) for m, k in roots], 1
    )
    dent = 1e-3 * np.exp(-((x - 0.35) ** 2 + y**2) / 0.12**2)
    amplitudes = dent @ modes / np.sum(modes**2, axis=0)
    omega, t = np.array([k for _, k in roots]) * speed / radius, dt * np.arange(steps + 1)[:, None]
    ringing = amplitudes * np.cos(omega * t) * np.exp(-0.002 * omega * t)
    np.savez(folder / "drum.npz", modes=modes.astype("f4"), amplitudes=ringing.astype("f4"))


def wave_packet(folder, nodes=600, spacing=0.25, dt=0.02):
    """Schrödinger's equation with ħ = m = 1: a packet of energy 2 meets a barrier of 2.2."""
    x = spacing * (np.arange(nodes) - nodes // 2)
    wavenumber = 2 * np.pi * np.fft.fftfreq(nodes, spacing)
    kinetic = scipy.linalg.circulant(np.fft.ifft(wavenumber**2 / 2).real)
    hamiltonian = kinetic + np.diag(2.2 * (abs(x) < 0.6))
    packet = np.exp(-(((x + 30) / 8) ** 2) + 2j * x)
    propagator = scipy.linalg.expm(-1j * dt * hamiltonian)
    np.savez(
        folder / "wave_packet.npz", propagator=propagator, packet=packet / np.linalg.norm(packet)
    )


def bar(folder, elements=400, length=2.0, young=210e9, density=7850.0):
    """Linear elements of a steel bar, free at the struck end and clamped at the other."""
    h = length / elements
    area = np.where(np.arange(elements) < elements // 2, 4e-4, 1e-4)

    def assembled(scale, element):
        whole = scipy.sparse.lil_array((elements + 1, elements + 1))
        for number, factor in enumerate(scale):
            whole[number : number + 2, number : number + 2] += factor * np.array(element)
        return whole[:-1, :-1].tocsc()

    stiffness = assembled(young * area / h, [[1, -1], [-1, 1]])
    mass = assembled(density * area * h / 6, [[2, 1], [1, 2]])
    matrices = {"M": mass, "K": stiffness, "D": 1e-8 * stiffness, "B": np.eye(elements, 1)}
    scipy.io.savemat(folder / "bar.mat", matrices)


if __name__ == "__main__":
    target = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent / "matrices"
    target.mkdir(exist_ok=True)
    for make in drum, wave_packet, bar:
        make(target)

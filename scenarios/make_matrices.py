"""Writes the matrices of drum.toml, wave_packet.toml, bar.toml and membrane.toml.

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


def membrane(folder, cells=40, side=0.1, tension=2000.0, density=0.2):
    """Linear triangles on three squares that form an L, with a lumped mass and a clamped rim."""
    row, column = np.mgrid[: 2 * cells, : 2 * cells].reshape(2, -1)
    squares = (row * (2 * cells + 1) + column)[(row < cells) | (column < cells)]
    halves = np.array([[0, 1, 2 * cells + 2], [0, 2 * cells + 2, 2 * cells + 1]])
    nodes, triangles = np.unique(squares[:, None, None] + halves, return_inverse=True)
    triangles = triangles.reshape(-1, 3)
    points = np.column_stack(np.divmod(nodes, 2 * cells + 1)[::-1]) * side / cells

    # The gradient of a corner's shape function is normal to the opposite edge.
    edges = points[triangles[:, [2, 0, 1]]] - points[triangles[:, [1, 2, 0]]]
    area = np.linalg.det(edges[:, :2]) / 2
    entries = tension * (edges @ edges.mT) / (4 * area[:, None, None])
    rows, columns = triangles.repeat(3, axis=1), np.tile(triangles, 3)
    stiffness = scipy.sparse.csc_array((entries.ravel(), (rows.ravel(), columns.ravel())))
    mass = np.bincount(triangles.ravel(), (density * area / 3).repeat(3))
    on_rim = np.bincount(triangles.ravel()) < 6
    stiffness += scipy.sparse.diags_array(1e30 * on_rim)
    mallet = mass * ~on_rim * np.exp(-np.sum((points - [0.06, 0.14]) ** 2, axis=1) / 0.008**2)
    matrices = {"M": mass[:, None], "K": stiffness, "B": mallet[:, None] / mallet.sum()}
    scipy.io.savemat(folder / "membrane.mat", matrices, do_compression=True)

    # Version 2.2 of Gmsh's format counts from 1, and calls a triangle type 2.
    lines = ["$MeshFormat", "2.2 0 8", "$EndMeshFormat", "$Nodes", str(len(points))]
    lines += [f"{k} {x:.12g} {y:.12g} 0" for k, (x, y) in enumerate(1000 * points, 1)]
    lines += ["$EndNodes", "$Elements", str(len(triangles))]
    lines += [f"{k} 2 2 1 1 {a} {b} {c}" for k, (a, b, c) in enumerate(triangles + 1, 1)]
    (folder / "membrane.msh").write_text("\n".join([*lines, "$EndElements", ""]))


if __name__ == "__main__":
    target = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent / "matrices"
    target.mkdir(exist_ok=True)
    for make in drum, wave_packet, bar, membrane:
        make(target)

"""Exact solutions in anisotropic solids, from the stiffness as a tensor of rank four."""

import itertools

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.spatial.transform import Rotation

VOIGT = [[1, 6, 5], [6, 2, 4], [5, 4, 3]]
SHALE = {"vp": 3000.0, "vs": 1600.0, "rho": 2400.0, "epsilon": 0.25, "delta": 0.08, "gamma": 0.2}
ZINC = {
    "rho": 7100.0,
    "stiffness": {"c11": 16.5e10, "c12": 3.1e10, "c13": 5.0e10, "c33": 6.2e10, "c44": 3.96e10},
}
CFRP = {  # with its fibres along z
    "rho": 1600.0,
    "stiffness": {"c11": 14e9, "c12": 7e9, "c13": 6.5e9, "c33": 160e9, "c44": 7e9},
}


def triclinic(seed):
    """A solid with all 21 constants."""
    noise = np.random.default_rng(seed).standard_normal((6, 6))
    c = (
        np.diag([14.0] * 3 + [7.0] * 3)
        + np.pad(np.full((3, 3), 7.0), (0, 3))
        + (noise + noise.T) / 2
    )
    constants = {f"c{i + 1}{j + 1}": 1e9 * float(c[i, j]) for i in range(6) for j in range(i, 6)}
    return {"rho": 2300.0, "stiffness": constants}


def tensor(solid, axes="xyz"):
    """Of a solid that is transversely isotropic, or that gives all its constants."""
    if not (c := dict(solid.get("stiffness", {}))):
        c33, c44 = solid["rho"] * solid["vp"] ** 2, solid["rho"] * solid["vs"] ** 2
        c13 = np.sqrt(2 * solid["delta"] * c33 * (c33 - c44) + (c33 - c44) ** 2) - c44
        c11, c66 = c33 * (1 + 2 * solid["epsilon"]), c44 * (1 + 2 * solid["gamma"])
        c = {"c11": c11, "c12": c11 - 2 * c66, "c13": c13, "c33": c33, "c44": c44}
    c = {"c22": c["c11"], "c23": c["c13"], "c55": c["c44"], "c66": (c["c11"] - c["c12"]) / 2} | c
    whole = np.zeros([3] * 4)
    for i, j, k, m in itertools.product(range(3), repeat=4):
        whole[i, j, k, m] = c.get("c{}{}".format(*sorted([VOIGT[i][j], VOIGT[k][m]])), 0)
    angles = [solid.get("tilt", 0), solid.get("azimuth", 0)]
    turn = Rotation.from_euler("yz", angles, degrees=True).as_matrix()[
        ["xyz".index(a) for a in axes]
    ]
    return np.einsum("ia,jb,kc,md,abcd->ijkm", *[turn] * 4, whole, optimize=True)


def plane_waves(solid, wavenumbers, axes):
    """The angular frequencies (wavenumber, mode) and polarisations (wavenumber, axis, mode)."""
    christoffel = np.einsum("ijkm,nj,nm->nik", tensor(solid, axes), wavenumbers, wavenumbers)
    squares, polarisations = np.linalg.eigh(christoffel / solid["rho"])
    return np.sqrt(np.abs(squares)), polarisations


def speed_range(solid, axes):
    directions = np.random.default_rng(0).standard_normal((3000, len(axes)))
    speeds = plane_waves(solid, directions / np.linalg.norm(directions, axis=1)[:, None], axes)[0]
    return speeds.min(), speeds.max()


def wavenumbers(axes, most, period):
    """Half of those of a periodic box, up to `most` cycles a metre. The others give the same."""
    count = int(most * period)
    steps = np.meshgrid(*[np.arange(-count, count + 1)] * len(axes), indexing="ij")
    k = np.reshape(steps, (len(axes), -1)).T
    k = 2 * np.pi / period * k[np.linalg.norm(k, axis=1) <= count]
    return k[len(k) // 2 + 1 :]


def ricker_spectrum(omega, frequency):
    ratio = omega / (2 * np.pi * frequency)
    return 2 / (np.sqrt(np.pi) * frequency) * ratio**2 * np.exp(-(ratio**2))


def of_force(solid, axes, force, offsets, t, frequency=10.0, delay=0.15):
    """The velocity (time, receiver, axis) once a Ricker wavelet has ended, as a sum of plane waves.

    The sum is that of a periodic box, which is so large that no image is heard.
    """
    slowest, fastest = speed_range(solid, axes)
    period = fastest * t.max() + np.abs(offsets).max()
    k = wavenumbers(axes, 3.6 * frequency / slowest, period)
    omega, e = plane_waves(solid, k, axes)
    spectrum = ricker_spectrum(omega, frequency)
    modes = e * (spectrum * np.einsum("nim,i->nm", e, force))[:, None]
    shapes = np.einsum("nr,nim->nmri", np.cos(k @ offsets.T), modes).reshape(omega.size, -1)
    found = np.array([np.cos(omega.ravel() * (time - delay)) @ shapes for time in t])
    return 2 * found.reshape(len(t), *offsets.shape) / (solid["rho"] * period ** len(axes))


def rayleigh_speed(solid):
    """Along x on a surface z = 0, where the decaying partial waves leave no traction (Stroh)."""
    c = tensor(solid, "xz") / solid["rho"]
    q, r, inverse = c[:, 0, :, 0], c[:, 0, :, 1], np.linalg.inv(c[:, 1, :, 1])

    def residual(speed):
        lower = r @ inverse @ r.T - q + speed**2 * np.eye(2)
        roots, vectors = np.linalg.eig(np.block([[-inverse @ r.T, inverse], [lower, -r @ inverse]]))
        decaying = vectors[:, np.argsort(-roots.imag)[:2]]
        return abs(np.linalg.det(decaying[2:] @ np.linalg.inv(decaying[:2])))

    speeds = speed_range(solid, "xz")[0] * np.linspace(0.6, 1.25, 400)
    best = min(speeds, key=residual)
    return minimize_scalar(residual, bounds=(0.997 * best, 1.003 * best), method="bounded").x


def of_fluid(fluid, axes, offsets, t, force=None, frequency=10.0, delay=0.15):
    """The P wave's pressure (time, receiver) in a fluid, which is a solid without shear.

    That is minus the stress along the axis, once a Ricker wavelet has ended. The source is a
    pressure source, which strains the axis, or a force.
    """
    solid = fluid | {"vs": 0.0, "gamma": 0.0}
    slowest, fastest = (
        fluid["vp"] * np.sqrt(1 + 2 * pick(fluid["epsilon"], fluid["delta"], 0))
        for pick in (min, max)
    )
    period = fastest * t.max() + np.abs(offsets).max()
    k = wavenumbers(axes, 3.6 * frequency / slowest, period)
    omega, e = (values[..., -1] for values in plane_waves(solid, k, axes))
    angles = [fluid.get("tilt", 0), fluid.get("azimuth", 0)]
    n = Rotation.from_euler("yz", angles, degrees=True).apply([0, 0, 1])
    n = n[["xyz".index(a) for a in axes]]
    stress = np.einsum("i,j,ijkm,nk,nm->n", n, n, tensor(solid, axes), e, k)
    in_time = (
        np.sin(omega * (t[:, None] - delay)) * stress * ricker_spectrum(omega, frequency) / omega
    )
    if force is None:
        found = (in_time * stress / (fluid["rho"] * omega**2)) @ np.cos(k @ offsets.T)
    else:
        found = (in_time * (e @ force)) @ np.sin(k @ offsets.T)
    return 2 * found / (fluid["rho"] * period ** len(axes))

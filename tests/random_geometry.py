"""Seeded random geometries: slivers, bodies that touch, and surfaces that run into the layers."""

import itertools

import numpy as np
from exact_anisotropy import CFRP, SHALE, ZINC

SPACING = 10.0
ANISOTROPIC = 5000  # the first of the seeds whose solids are; three in four of those have tilts
TRANSVERSE = 6000  # and the first of those whose fluids are
THOMSEN = [(0.25, 0.08), (0.4, -0.15), (0.2, 0.2), (-0.1, -0.12), (0.0, 0.0)]
FLUIDS = [(1500.0, 1000.0), (2200.0, 1900.0), (343.0, 1.2)]
SOLIDS = [(3200.0, 1850.0, 2200.0), (5900.0, 3200.0, 7850.0), (1700.0, 400.0, 1700.0)]
WALLS = [
    {"absorption": 0.3},
    {"absorption": 1.0},
    {"absorption": [0.1, 0.6, 0.3], "bands": [5.0, 10.0, 20.0]},
]


def random_geometry(seed, axes="zx", nodes=(24, 44), passive=False):
    """A scenario without time or outputs. If `passive`, nothing in it absorbs."""
    rng = np.random.default_rng(seed)
    equation = ("elastic", "acoustic", "elastic", "scalar")[seed % 4 * (seed < ANISOTROPIC)]
    equation = "acoustic" if seed >= TRANSVERSE else equation
    shape = {name: int(rng.integers(*nodes)) for name in axes}
    spacing = {name: SPACING * rng.choice([1, 1, 1, 1.5]) for name in axes}
    size = {name: (shape[name] - 1) * spacing[name] for name in axes}
    is_lossy = not passive and equation != "scalar" and rng.random() < 0.3

    def pick(options):
        return options[rng.integers(len(options))]

    def coordinate(name):
        """A third of them fall on a node or midway between two."""
        value = rng.uniform(-0.1, 1.1) * size[name]
        return float(
            value if rng.random() < 0.67 else round(value / spacing[name] * 2) * spacing[name] / 2
        )

    def material():
        vp, rho = pick(FLUIDS)
        values = {"vp": vp, "rho": rho, "vs": 0.0}
        if equation == "elastic" and rng.random() < 0.6:
            values = dict(zip(("vp", "vs", "rho"), pick(SOLIDS), strict=True))
        if seed >= ANISOTROPIC and rng.random() < 0.7:
            tilt = float(rng.uniform(-90, 90)) * (seed % 4 != 3 and len(axes) > 1)
            azimuth = float(rng.uniform(0, 360)) * (len(axes) == 3)
            values = pick([SHALE, ZINC, CFRP]) if seed < TRANSVERSE else values
            values = values | {"tilt": tilt, "azimuth": azimuth}
        if seed >= TRANSVERSE:
            values |= zip(
                ("epsilon", "delta"), pick(THOMSEN if rho > 2 else THOMSEN[-1:]), strict=True
            )
        if is_lossy:
            values |= dict.fromkeys(("qp", "qs"), pick([np.inf, 15.0, 200.0]))
        keys = {"scalar": ["vp"], "acoustic": values.keys() - {"vs", "qs"}}.get(equation, values)
        return {key: values[key] for key in keys if key in values}

    def filling():
        wall = {"rigid": True} if passive else {"wall": pick(WALLS)}
        return pick([{"void": True}, {"rigid": True}, wall, material(), material(), material()])

    def dip():
        return {name: pick([0.0, float(rng.uniform(-50, 50))]) for name in axes[1:]}

    regions = []
    for _ in range(rng.integers(1, 6)):
        kind = pick(["layer", "layers", "box", "ellipsoid"])
        thin = SPACING * pick([0.05, 0.4, 1.0, 1.7])
        if kind == "ellipsoid":
            radii = {name: float(rng.uniform(0.02, 0.35) * size[name]) for name in axes}
            tables = [
                {"kind": kind, "center": {name: coordinate(name) for name in axes}, "radii": radii}
            ]
        elif kind == "box":
            bounds = {
                name: [low := coordinate(name), low + pick([thin, 0.4 * size[name]])]
                for name in axes
            }
            turn = (
                {"rotate": {"angle": float(rng.uniform(0, 90))}}
                if rng.random() < 0.5 and len(axes) > 1
                else {}
            )
            tables = [{"kind": kind, "bounds": bounds} | turn]
        else:
            top, tilt = 0.7 * coordinate("z"), dip()
            depths = top + np.cumsum(
                [0, *(pick([thin, 0.2 * size["z"]]) for _ in range(len(kind) - 4))]
            )
            tables = [
                {"kind": "layer", "top": float(a), "bottom": float(b), "dip": tilt}
                for a, b in itertools.pairwise(depths)
            ]
        regions += [table | filling() for table in tables]
    boundary = {}
    for name in axes:
        kinds = ["free", "rigid"] + ([] if passive else ["absorbing"] * 5 + [pick(WALLS)])
        sides = ["periodic"] * 2 if rng.random() < 0.15 else [pick(kinds), pick(kinds)]
        boundary |= {f"{name}_min": sides[0], f"{name}_max": sides[1]}
    medium = {"equation": equation, **material(), "regions": regions}
    medium |= {"reference_frequency": 10.0} if is_lossy else {}
    grid = {"shape": shape, "spacing": spacing, "order": int(pick([2, 4, 8, 8, 8, 16]))}
    return {"grid": grid, "medium": medium, "boundary": boundary}

"""Welded interfaces, and points at them, against wavenumber integration, with default settings."""

import exact
import geometry_cases as cases
import numpy as np
import pytest
from exact_layers import layered
from geometry_cases import BONE, WATER, as_arrays, grid, medium, place, record, turned
from support import RICKER, misfit, mostly_slow, rough, run, sweep, traces

SOFT = {"vp": 2000.0, "vs": 1000.0, "rho": 2000.0}
HARD = {"vp": 4000.0, "vs": 2300.0, "rho": 2600.0}  # seven times as stiff
BARELY_ANISOTROPIC = {"epsilon": 1e-6}, {"epsilon": 1e-3, "tilt": 30.0}
DEPTHS = [-2.4, -1.3, -0.6, -0.1, 0.1, 0.6, 1.3, 2.4]  # in cells
SLOPES = (0, 0.0), (90, 0.3), (10, 0.2), (27, 0.1), (45, 0.3)  # degrees, and cells off the nodes
SHORT = {"kind": "ricker", "frequency": 40.0}
HEADER = "x,y,z,strike,dip,rake,delay"
IN_ARRAYS = "arrays"
JUMPS = (0, IN_ARRAYS), (90, IN_ARRAYS)
SLIP = np.array([[0, 1.0], [1, 0]])
slow = pytest.mark.slow


def misfits(upper, lower, degrees, source, receivers, points, offset=0.0, extra=None, **kind):
    """Those of p and of the velocity, at each receiver. Places are (along, down) the interface.

    The interface passes `offset` cells from a node; with IN_ARRAYS, it is a jump in arrays. Depths
    of under 5 are in cells, not metres.
    """
    is_array, offset = (True, 0.5) if offset == IN_ARRAYS else (False, offset)
    spacing, count, turn = cases.wavelength(upper) / points, len(source), np.eye(len(source))
    turn[np.ix_([0, -1], [0, -1])] = turned(degrees)
    source, *receivers = places = np.array([source, *receivers], float)
    places[:, -1] *= np.where(abs(places[:, -1]) < 5, spacing, 1)
    shift = offset * spacing * turn[:, -1]
    at = shift + places @ turn.T
    if degrees == 90:
        region = {"kind": "box", "bounds": {"x": [-1e4, shift[0]]}}
    else:
        top = offset * spacing / turn[0, 0]
        region = {"kind": "layer", "top": top, "dip": {"x": float(degrees)}}
    emitter = {"at": place(at[0]), "wavelet": RICKER}
    if "force" in kind:
        emitter |= {"kind": "force", "direction": place(turn @ kind["force"])}
    if "moment" in kind:
        tensor, axes = turn @ kind["moment"] @ turn.T, list(place(source))
        pairs = zip(*np.triu_indices(count), strict=True)
        emitter |= {"kind": "moment", "tensor": {axes[i] + axes[j]: tensor[i, j] for i, j in pairs}}
    # A dipping interface bends where it enters the absorbing layer, and that must echo too late.
    margin = 0.14 * lower["vp"] if degrees % 90 else 60
    scenario = {
        "grid": grid(at.min(axis=0) - margin, at.max(axis=0) + margin, spacing),
        "medium": medium(upper, [(region, lower | (extra or {}))]),
        "sources": [emitter],
    }
    if is_array:
        axis, sign = ("x", -1) if degrees else ("z", 1)
        nodes = (table := scenario["grid"])["origin"][axis] + spacing * np.arange(
            table["shape"][axis]
        )
        layers = [upper, lower | (extra or {}) | {"top": spacing / 2}]
        scenario["medium"] = as_arrays(layers, sign * nodes, axis)
    t, found = record(scenario, at[1:], ["p", *(f"v{a}" for a in place(source))], 0.45)
    p, v = layered(t, exact.ricker, [upper, lower | {"top": 0.0}], source, receivers, **kind)
    pairs = (found[..., 0], p), (found[..., 1:] @ turn, v)
    return np.array([[misfit(a[:, k], b[:, k]) for k in range(len(receivers))] for a, b in pairs])


@pytest.mark.parametrize(("degrees", "offset"), mostly_slow(JUMPS[0], *SLOPES, JUMPS[1], quick=2))
def test_receivers_at_an_interface_between_solids(degrees, offset, check):
    """By reciprocity, this holds for explosions and forces there too."""
    line = [(80, depth) for depth in DEPTHS]
    p, v = misfits(SOFT, HARD, degrees, (0, -90), line, 6, offset, force=[0.6, 0.8])
    check(p, 0.1)
    check(v, 0.07)


@slow
def test_the_mean_stress_on_the_stiff_side_of_random_interfaces(check):
    """The stresses in and beside cut cells are noisy, and that fades within two cells."""
    rng, depths, errors = np.random.default_rng(5), [], []
    for _ in range(24):
        degrees, offset, angle = rng.uniform([3, 0, 0], [60, 1, np.pi])
        line = [(rng.uniform(40, 120), depth) for depth in 4 * rng.random(20) ** 1.5]
        source, force = (0, rng.choice([-90, 110])), [np.cos(angle), np.sin(angle)]
        errors.extend(misfits(SOFT, HARD, degrees, source, line, 6, offset, force=force)[0])
        depths.extend(depth for _, depth in line)
    depths, errors = np.array(depths), np.array(errors)
    check(np.median(errors[depths < 1]), 0.1)
    check(errors[depths < 1], 0.6)
    check(errors[(depths >= 1) & (depths < 2)], 0.25)
    check(errors[depths >= 2], 0.08)


@pytest.mark.parametrize(("degrees", "offset"), mostly_slow(JUMPS[1], *SLOPES, JUMPS[0], quick=3))
def test_velocities_at_an_interface_between_fluids(degrees, offset, check):
    line = [(80, depth) for depth in DEPTHS]
    check(misfits(WATER, BONE, degrees, (0, -120), line, 6, offset)[1], 0.04)


def double_couple(degrees, offset, depth, points, extra=None):
    """It slips along the interface, where the strain jumps most."""
    far = [(80, -90), (120, 110)]
    return misfits(SOFT, HARD, degrees, (0, depth), far, points, offset, extra, moment=SLIP)[1]


@pytest.mark.parametrize(("degrees", "offset"), mostly_slow(*SLOPES))
def test_a_double_couple_at_an_interface(degrees, offset, check):
    check([double_couple(degrees, offset, depth, 6) for depth in (-0.5, 0.1, 0.5)], 0.2)


@pytest.mark.parametrize("extra", mostly_slow(None, *BARELY_ANISOTROPIC))
@pytest.mark.parametrize("degrees", mostly_slow(0, 90))
def test_a_double_couple_at_a_jump_in_arrays(degrees, extra, check):
    depths = -0.5, 0.1, 0.5, 1.5
    check([double_couple(degrees, IN_ARRAYS, depth, 6, extra) for depth in depths], 0.1)


@slow
@pytest.mark.parametrize("extra", [None, *BARELY_ANISOTROPIC])
def test_a_double_couple_at_an_interface_converges(extra, check):
    check([double_couple(0, 0.3, depth, 24, extra) for depth in (-0.5, 0.1, 0.5)], 0.05)


@slow
@pytest.mark.parametrize("extra", [None, *BARELY_ANISOTROPIC])
@pytest.mark.parametrize("offset", [0.2, IN_ARRAYS])
def test_points_at_an_interface_in_3d(offset, extra, check):
    moment = np.array([[0.3, 0.5, 1], [0.5, -0.3, -0.7], [1, -0.7, 0]])
    line = [(90, 50, depth) for depth in (-0.6, 0.1, 60)]
    check(misfits(SOFT, HARD, 0, (0, 0, 0.5), line, 6, offset, extra, moment=moment)[1], 0.15)


@rough
@pytest.mark.parametrize("axis", ["z", "y", "x"])
@pytest.mark.quick(1)
def test_a_fault_through_layers_is_the_sum_of_its_patches(axis, backend, tmp_path):
    """The weights of over 32 points are separable, and those of fewer are listed."""
    rng, layers = np.random.default_rng(0), [SOFT, HARD | {"top": 73.0}, SOFT | {"top": 97.0}]
    patches = np.c_[rng.uniform(40, 130, (40, 3)), rng.uniform(0, 90, (40, 3)), rng.random(40) / 50]
    stations = [place(position) for position in rng.uniform(40, 130, (40, 3))]

    def gather(some):
        np.savetxt(
            path := tmp_path / "fault.csv", patches[some], "%.6f", ",", header=HEADER, comments=""
        )
        receivers = [stations] if len(some) > 32 else [stations[:20], stations[20:]]
        scenario = {
            "grid": {"shape": dict.fromkeys("xyz", 18), "spacing": 10.0},
            "medium": as_arrays(layers, 10.0 * np.arange(18), axis),
            "boundary": {"absorbing_cells": 6},
            "time": {"steps": 60, "dt": 0.001, "dispersion_correction": False},
            "sources": [{"kind": "moment", "points": {"file": str(path)}, "wavelet": SHORT}],
            "receivers": [
                {"name": f"part{k}", "at": at, "fields": ["vx", "vz", "sxx", "div"]}
                for k, at in enumerate(receivers)
            ],
        }
        groups = run(scenario, backend=backend).traces.values()
        return np.concatenate([[field[0] for field in group.values()] for group in groups], -1)

    whole, halves = gather(range(40)), gather(range(20)) + gather(range(20, 40))
    assert max(map(misfit, whole, halves)) < 1e-3


@rough
@pytest.mark.parametrize("seed", sweep(range(6), 2))
def test_a_force_and_a_geophone_in_a_rough_solid_can_be_exchanged(seed):
    rng, shape = np.random.default_rng(seed), {"z": 36, "x": 40}
    vs = rng.uniform(900, 1500, (36, 40 if seed % 2 else 1)) * np.ones(40)
    arrays = {k: {"data": v, "axes": [*shape]} for k, v in {"vp": 2 * vs, "vs": vs}.items()}
    ends = [place(position) for position in rng.uniform(0, 120, (2, 2))]

    def trace(source, receiver, along, field):
        force = {"kind": "force", "direction": {along: 1.0}, "at": source, "wavelet": SHORT}
        scenario = {
            "grid": {"shape": shape, "spacing": 10.0},
            "medium": {"equation": "elastic", "rho": 2000.0, **arrays},
            "boundary": {
                "z_min": "free",
                "z_max": "rigid",
                "x_min": "periodic",
                "x_max": "periodic",
            },
            "time": {"steps": 200, "dt": 0.001},
            "run": {"precision": "float64"},
            "sources": [force],
            "receivers": [{"at": receiver, "fields": [field]}],
        }
        return traces(run(scenario), field=field)[1]

    assert misfit(trace(*ends, "x", "vz"), trace(*ends[::-1], "z", "vx")) < 1e-10


@pytest.mark.parametrize("degrees", [0, 90])
@pytest.mark.parametrize("extra", [None, *BARELY_ANISOTROPIC[:1]])
@pytest.mark.quick(1)
def test_an_interface_on_the_nodes_is_second_order_accurate(degrees, extra):
    """A sharpening that does not keep each modulus's integral would shift the interface."""
    far, options = [(150, -60), (150, 70)], {"extra": extra, "force": [0.6, 0.8]}
    coarse, fine = (misfits(SOFT, HARD, degrees, (0, -60), far, n, **options) for n in (8, 16))
    assert fine.max() < coarse.max() / 3

"""Welded interfaces, and points at them, against wavenumber integration, with default settings."""

import exact
import geometry_cases as cases
import numpy as np
import pytest
from exact_layers import layered
from geometry_cases import BONE, WATER, grid, medium, place, record, turned
from support import RICKER, misfit, mostly_slow, run, sweep, traces

SOFT = {"vp": 2000.0, "vs": 1000.0, "rho": 2000.0}
HARD = {"vp": 4000.0, "vs": 2300.0, "rho": 2600.0}  # seven times as stiff
BARELY_ANISOTROPIC = {"epsilon": 1e-6}, {"epsilon": 1e-3, "tilt": 30.0}
DEPTHS = [-2.4, -1.3, -0.6, -0.1, 0.1, 0.6, 1.3, 2.4]  # in cells
SLOPES = (0, 0.0), (90, 0.3), (10, 0.2), (27, 0.1), (45, 0.3)  # degrees, and cells off the nodes
slow = pytest.mark.slow


def misfits(upper, lower, degrees, source, receivers, points, offset=0.0, extra=None, **kind):
    """Those of p and of the velocity, at each receiver. Places are (along, down) the interface.

    The interface passes `offset` cells from a node. Depths of under 5 are in cells, not metres.
    """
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
    t, found = record(scenario, at[1:], ["p", *(f"v{a}" for a in place(source))], 0.45)
    p, v = layered(t, exact.ricker, [upper, lower | {"top": 0.0}], source, receivers, **kind)
    pairs = (found[..., 0], p), (found[..., 1:] @ turn, v)
    return np.array([[misfit(a[:, k], b[:, k]) for k in range(len(receivers))] for a, b in pairs])


@pytest.mark.parametrize(("degrees", "offset"), mostly_slow(*SLOPES))
def test_receivers_at_an_interface_between_solids(degrees, offset, check):
    """By reciprocity, this holds for explosions and forces there too."""
    line = [(80, depth) for depth in DEPTHS]
    p, v = misfits(SOFT, HARD, degrees, (0, -90), line, 6, offset, force=[0.6, 0.8])
    check(p, 0.1)
    check(v, 0.07)


@pytest.mark.parametrize(("degrees", "offset"), mostly_slow(*SLOPES, quick=2))
def test_velocities_at_an_interface_between_fluids(degrees, offset, check):
    line = [(80, depth) for depth in DEPTHS]
    check(misfits(WATER, BONE, degrees, (0, -120), line, 6, offset)[1], 0.04)


def double_couple(degrees, offset, depth, points, extra=None):
    """It slips along the interface, where the strain jumps most."""
    moment, far = np.array([[0, 1.0], [1, 0]]), [(80, -90), (120, 110)]
    return misfits(SOFT, HARD, degrees, (0, depth), far, points, offset, extra, moment=moment)[1]


@pytest.mark.parametrize(("degrees", "offset"), mostly_slow(*SLOPES))
def test_a_double_couple_at_an_interface(degrees, offset, check):
    check([double_couple(degrees, offset, depth, 6) for depth in (-0.5, 0.1, 0.5)], 0.2)


@slow
@pytest.mark.parametrize("extra", [None, *BARELY_ANISOTROPIC])
def test_a_double_couple_at_an_interface_converges(extra, check):
    check([double_couple(0, 0.3, depth, 24, extra) for depth in (-0.5, 0.1, 0.5)], 0.05)


@slow
@pytest.mark.parametrize("extra", [None, *BARELY_ANISOTROPIC])
def test_points_at_an_interface_in_3d(extra, check):
    moment = np.array([[0.3, 0.5, 1], [0.5, -0.3, -0.7], [1, -0.7, 0]])
    line = [(90, 50, depth) for depth in (-0.6, 0.1, 60)]
    check(misfits(SOFT, HARD, 0, (0, 0, 0.5), line, 6, 0.2, extra, moment=moment)[1], 0.15)


@pytest.mark.parametrize("degrees", [0, 90])
@pytest.mark.parametrize("extra", [None, *BARELY_ANISOTROPIC[:1]])
@pytest.mark.quick(1)
def test_an_interface_on_the_nodes_is_second_order_accurate(degrees, extra):
    """A sharpening that does not keep each modulus's integral would shift the interface."""
    far, options = [(150, -60), (150, 70)], {"extra": extra, "force": [0.6, 0.8]}
    coarse, fine = (misfits(SOFT, HARD, degrees, (0, -60), far, n, **options) for n in (8, 16))
    assert fine.max() < coarse.max() / 3


def under_a_free_boundary(layers, source, receivers, spacing="auto", **kind):
    """The misfit at each receiver, of the pressure in water or else of the velocity."""
    host, *others = layers
    regions = [({"kind": "layer", "top": layer["top"]}, layer) for layer in others]
    emitter, fields = {"at": place(source), "wavelet": RICKER}, ["vx", "vz"] if kind else ["p"]
    emitter |= {"kind": "force", "direction": place(kind["force"])} if kind else {}
    scenario = {
        "grid": {"extent": {"x": [0.0, 900.0], "z": [0.0, 300.0]}, "spacing": spacing},
        "medium": medium(host, regions),
        "boundary": {"z_min": "free"},
        "time": {"duration": 1.0},
        "sources": [emitter],
        "receivers": [{"at": [place(r) for r in receivers], "fields": fields, "every": 0.004}],
    }
    result = run(scenario)
    found, t = (
        np.stack([traces(result, field=f)[1] for f in fields], -1),
        traces(result, field=fields[0])[0],
    )
    p, v = layered(
        np.asarray(t), exact.ricker, [host | {"top": 0.0}, *others], source, receivers, **kind
    )
    expected = v if kind else p[..., None]
    return [misfit(found[:, k], expected[:, k]) for k in range(len(receivers))]


@pytest.mark.parametrize("depth", [50.0, *sweep([33.0, 51.0, 104.0], 3)])
def test_shallow_water_over_a_harder_fluid(depth, check):
    """Its guided waves feel a shift of the seabed by a tenth of a cell."""
    layers = [WATER, {"vp": 2500.0, "vs": 0.0, "rho": 2200.0, "top": depth}]
    check(under_a_free_boundary(layers, (200, 6), [(400, 9), (800, 9)], 5.0), 0.02)


@pytest.mark.parametrize("depth", [15.0, *sweep([8.0, 11.3, 22.0, 30.0, 60.0], 2)])
def test_a_weathered_layer_under_a_free_boundary(depth, check):
    """It ends among the rows of the SBP closure, or just under them."""
    layers = [{"vp": 1500.0, "vs": 750.0, "rho": 1800.0}, cases.ROCK | {"top": depth}]
    errors = under_a_free_boundary(layers, (200, 130), [(400, 0), (800, 0)], force=[0.6, 0.8])
    check(errors, 0.1)

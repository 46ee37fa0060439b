"""Shallow layers and the waves that they guide, against wavenumber integration."""

import exact
import numpy as np
import pytest
from exact_layers import layered
from geometry_cases import ROCK, WATER, as_arrays, medium, place, plan_of
from support import RICKER, misfit, mostly_slow, rough, run, sweep, traces

WEATHERED = {"vp": 1500.0, "vs": 750.0, "rho": 1800.0}
FORCE, SLIP = {"force": [0.6, 0.8]}, {"moment": np.array([[0, 1.0], [1, 0]])}


def scenario_of(layers, source, receivers, spacing="auto", is_array=False, **kind):
    """The top is free if the first layer has one. Receivers record p in water, or else v."""
    host, *others = layers
    regions = [({"kind": "layer", "top": layer["top"]}, layer) for layer in others]
    emitter, fields = {"at": place(source), "wavelet": RICKER}, ["vx", "vz"] if kind else ["p"]
    emitter |= {"kind": "force", "direction": place(kind["force"])} if "force" in kind else {}
    emitter |= {"kind": "moment", "tensor": {"xz": 1.0}} if "moment" in kind else {}
    width, depth = np.max([source, *receivers], axis=0) + 100
    extent = {"x": [0.0, width], "z": [0.0, max(depth, 300.0, layers[-1]["top"] + 50)]}
    return {
        "grid": {"extent": extent, "spacing": spacing},
        "medium": (
            as_arrays(layers, np.arange(0, extent["z"][1] + 1e-6, spacing))
            if is_array
            else medium(host, regions)
        ),
        "boundary": {"z_min": "free"} if "top" in host else {},
        "time": {"duration": 0.3 + width / 900},
        "sources": [emitter],
        "receivers": [{"at": [place(r) for r in receivers], "fields": fields, "every": 0.004}],
    }


def misfits(layers, source, receivers, spacing="auto", is_array=False, **kind):
    result = run(scenario_of(layers, source, receivers, spacing, is_array, **kind))
    fields = list(result.traces["main"])
    found = np.stack([traces(result, field=field)[1] for field in fields], -1)
    t = np.asarray(traces(result, field=fields[0])[0])
    p, v = layered(t, exact.ricker, layers, source, receivers, **kind)
    expected = v if kind else p[..., None]
    return [misfit(found[:, k], expected[:, k]) for k in range(len(receivers))]


def stack(*layers):
    """Materials and their thicknesses, under a free boundary. The last needs none."""
    tops = np.cumsum([0.0, *layers[1::2]])
    return [layer | {"top": float(top)} for layer, top in zip(layers[::2], tops, strict=True)]


@rough
@pytest.mark.parametrize("depth", [50.0, *sweep([33.0, 51.0, 104.0], 3)])
def test_shallow_water_over_a_harder_fluid(depth, check):
    """Its guided waves feel a shift of the seabed by a tenth of a cell."""
    layers = stack(WATER, depth, {"vp": 2500.0, "vs": 0.0, "rho": 2200.0})
    check(misfits(layers, (200, 6), [(400, 9), (800, 9)], 5.0), 0.02)


@pytest.mark.parametrize("depth", [15.0, *sweep([8.0, 11.3, 22.0, 30.0, 60.0], 2)])
def test_a_weathered_layer_under_a_free_boundary(depth, check):
    """It ends among the rows of the SBP closure, or just under them."""
    check(misfits(stack(WEATHERED, depth, ROCK), (200, 130), [(400, 0), (800, 0)], **FORCE), 0.1)


@rough
@pytest.mark.parametrize("cells", mostly_slow(3.5, 0.5, 1.5, 2.5, 4.5, 5.5, 6.5))
def test_a_weathered_layer_in_arrays(cells, check):
    layers = stack(WEATHERED, 5 * cells, ROCK)
    check(misfits(layers, (100, 130), [(300, 0), (500, 0)], 5.0, True, **FORCE), 0.1)


@rough
@pytest.mark.parametrize("cells", mostly_slow(2.3, 3.2, 6.6, 7.5))
@pytest.mark.parametrize("water", mostly_slow([], [WATER, 41.0]))
def test_a_double_couple_at_an_interface_just_under_a_sharp_surface(water, cells, check):
    layers, far = stack(*water, WEATHERED, 3.75 * cells, ROCK), [(220, 130), (160, 160)]
    depths = layers[-1]["top"] + 3.75 * np.array([-0.5, 0.2, 0.6])
    check([misfits(layers, (100, depth), far, 3.75, **SLIP) for depth in depths], 0.1)


def random_waveguide(seed):
    """Water over fluids or solids, or solids alone, with all points near the first interface."""
    rng, has_water = np.random.default_rng(seed), seed % 3 < 2

    def material():
        vp = rng.uniform(1500, 4000)
        vs = vp / rng.uniform(1.6, 2.4) if seed % 3 else 0.0
        return {"vp": vp, "vs": vs, "rho": rng.uniform(1500, 2600)}

    first, depth = WATER if has_water else material(), 0.0 if rng.integers(2) else 150.0
    layers = [first if depth else first | {"top": 0.0}]
    for thickness in np.exp(rng.uniform(np.log(8), np.log(110), rng.integers(1, 3))):
        layers.append(material() | {"top": (depth := depth + thickness)})
    heights = np.exp(rng.uniform(0, 4.5, 3)) * (1 if has_water else rng.choice([-1, 1], 3))
    source, *receivers = np.c_[[100, 300, 700], np.maximum(layers[1]["top"] - heights, 3)]
    return (layers, source, receivers), {} if has_water else FORCE


@pytest.mark.parametrize("seed", sweep(range(60), 2))
def test_an_automatic_grid_suits_guided_waves(seed, check):
    """The tolerance is 1%. The prediction is rough, most of all for waves below their cut-off."""
    setting, kind = random_waveguide(seed)
    check(misfits(*setting, **kind), 0.03)


def test_check_warns_of_a_scholte_wave_but_not_of_a_reflection():
    layers = [WATER, {"vp": 2000.0, "vs": 800.0, "rho": 1900.0, "top": 251.0}]
    assert plan_of(scenario_of(layers, (100, 20), [(300, 20)], 5.0)).misfit < 0.001
    along = layers, (100, 248), [(700, 248)], 5.0
    with pytest.warns(UserWarning, match="whose waves run along an interface"):
        assert 0.5 < plan_of(scenario_of(*along)).misfit / misfits(*along)[0] < 2

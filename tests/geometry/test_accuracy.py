"""Surfaces against exact solutions, with default settings. docs/surfaces.md lists the figures."""

import exact
import geometry_cases as cases
import numpy as np
import pytest
from exact_layers import layered
from exact_scattering import scattered
from geometry_cases import AIR, BONE, ROCK, STEEL, WATER, grid, medium, place, record, turned
from support import RICKER, misfit, mostly_slow

from wavesim.physics import walls

slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("host", "body", "points", "equation", "bound"),
    [
        (WATER, BONE, 6.4, "acoustic", 0.015),
        (WATER, "rigid", 6.4, "acoustic", 0.015),
        (WATER, ROCK, 8.3, "elastic", 0.04),
        (ROCK, "void", 10, "elastic", 0.015),
        *mostly_slow(
            (WATER, BONE | {"rho": WATER["rho"]}, 6.4, "scalar", 0.015),
            (WATER, "void", 6.4, "scalar", 0.015),
            (WATER, "void", 6.4, "acoustic", 0.015),
            (WATER, 3e6, 6.4, "acoustic", 0.015),
            (WATER, BONE, 6.4, "elastic", 0.015),
            (ROCK, STEEL, 10, "elastic", 0.015),
            (ROCK, WATER, 18, "elastic", 0.04),
            (ROCK, "rigid", 10, "elastic", 0.04),
            (AIR, WATER, 6.4, "acoustic", 0.015),
            quick=0,
        ),
    ],
)
def test_the_field_that_a_cylinder_scatters(host, body, points, equation, bound, backend, check):
    check(cases.scattering(host, body, points, equation=equation, backend=backend), bound)


@pytest.mark.parametrize(("order", "points"), mostly_slow((4, 12), (2, 40), (6, 9), (16, 8.3)))
def test_every_order_holds_a_rock_cylinder_in_water(order, points, check):
    check(cases.scattering(WATER, ROCK, points, order=order), 0.04)


@slow
@pytest.mark.parametrize(
    ("host", "body", "points", "radius"), [(WATER, BONE, 6.4, 1.5), (ROCK, "void", 10, 1.0)]
)
def test_the_field_that_a_sphere_scatters(host, body, points, radius, backend, check):
    check(cases.scattering(host, body, points, 3, radius, backend=backend), 0.015)


@pytest.mark.parametrize("degrees", mostly_slow(3, 1, 10, 20, 33, 45))
@pytest.mark.parametrize("offset", mostly_slow(0.0, 0.25, 0.5))
def test_a_dipping_plane_makes_no_false_diffractions(degrees, offset, check):
    check(cases.reflection(WATER, BONE, degrees, offset), 0.015)


@pytest.mark.parametrize("offset", mostly_slow(0.0, 0.25, 0.5, 0.75))
def test_a_flat_interface_reflects_from_where_it_lies(offset, check):
    """It has no diffractions. This is the error of the reflection coefficient itself."""
    check(cases.reflection(WATER, BONE, 0, offset), 0.02)


@pytest.mark.parametrize("degrees", mostly_slow(22, 0, 3, 8, 15, 30, 38, 45))
@pytest.mark.parametrize("offset", mostly_slow(0.3, 0.0, 0.5))
@pytest.mark.parametrize(("points", "bound"), mostly_slow((10, 0.06), (20, 0.03)))
def test_lambs_problem_on_a_slope(degrees, offset, points, bound, backend, check):
    check(cases.lamb(degrees, points, offset, backend=backend), bound)


@pytest.mark.parametrize("above", mostly_slow("air", "zeros"))
def test_a_slope_in_an_array_is_no_staircase(above, check):
    """A staircase slows the Rayleigh wave so much that it misses by half."""
    spacing, turn, distance = cases.wavelength(ROCK) / 10, turned(15), 850.0
    table = grid((-500, -165), (1350, 750), spacing)
    z, x = (table["origin"][a] + spacing * np.arange(table["shape"][a]) for a in "zx")
    is_rock = z[:, None] * turn[0, 0] - x * turn[1, 0] > 0.01
    other = AIR | {"vp": 1800.0} if above == "air" else dict.fromkeys(ROCK, 0.0)
    model = {k: {"data": np.where(is_rock, ROCK[k], other[k]), "axes": ["z", "x"]} for k in ROCK}
    void = model["vp"] | {"kind": "mask", "label": 0, "void": True}
    depth = 0.0 if above == "air" else 0.2 * spacing
    force = {"kind": "force", "direction": place(turn[:, 1]), "at": place(turn @ [0.1, depth])}
    scenario = {
        "grid": table,
        "medium": {"equation": "elastic", **model, "regions": [void] * (above == "zeros")},
        "sources": [force | {"wavelet": RICKER}],
    }
    t, found = record(scenario, [turn @ [distance, depth]], ["vx", "vz"], 0.82)
    layers, station = [ROCK | {"top": 0.0}], [[distance, depth]]
    expected = layered(t, exact.ricker, layers, [0.1, depth], station, force=[0, 1])[1]
    check(misfit(found @ turn, expected), 0.06)


@pytest.mark.filterwarnings("ignore:.*covers no node")
@pytest.mark.parametrize(
    ("rise", "run", "offset"),
    mostly_slow((0, 1, 0.0), (0, 1, 0.3), (1, 3, 0.0), (2, 5, 0.0), (1, 1, 0.2), quick=0),
)
def test_a_steel_plate_in_water_has_one_flexural_mode(rise, run, offset, check):
    (error,) = cases.plate(rise, run, offset)
    check(error, 0.01)


HEIGHTS = [0, 0.02, 0.1, 0.25, 0.5, 1, 4]


@pytest.mark.parametrize(
    ("offset", "as_array"), mostly_slow((0.0, False), (0.5, True), (0.25, False), (0.7, False))
)
def test_a_hydrophone_at_any_height_over_a_seabed(offset, as_array, backend, check):
    check(cases.seabed(ROCK, 12, offset, HEIGHTS, 2, 6, as_array, backend=backend), 0.03)


@slow
@pytest.mark.parametrize("offset", [0.0, 0.3, 0.5])
def test_a_grazing_path_over_steel(offset, check):
    check(cases.seabed(STEEL, 30, offset, HEIGHTS, 0.1, 8), 0.03)


@pytest.mark.parametrize("upper", mostly_slow(WATER, ROCK | {"vs": 1500.0, "qs": 25.0}))
def test_lossy_layers_at_a_dipping_interface(upper, check):
    losses = {"qp": 40.0, "reference_frequency": 10.0}
    upper, lower = upper | losses, STEEL | losses | {"qp": 20.0, "qs": 15.0, "vp": 5000.0}
    lower |= {"vs": 2500.0, "rho": 2600.0}
    turn, spacing = turned(17), 5.0
    source, line = np.array([0, -90.0]), np.array([[200, -100], [300, -2], [250, 3], [100, 80.0]])
    model = medium(upper, [({"kind": "layer", "top": 0.0, "dip": {"x": 17.0}}, lower)])
    del model["regions"][0]["reference_frequency"]
    model |= {"qs": upper.get("qs", np.inf)}
    scenario = {
        "grid": grid((-600, -600), (800, 600), spacing),
        "medium": model,
        "sources": [{"at": place(turn @ source), "wavelet": RICKER}],
    }
    t, found = record(scenario, line @ turn.T, ["vx", "vz"], 0.48)
    expected = layered(t, exact.ricker, [upper, lower | {"top": 0.0}], source, line)[1]
    check([misfit(found[:, k] @ turn, expected[:, k]) for k in range(len(line))], 0.04)


@slow
@pytest.mark.parametrize("offset", [0.0, 0.5])
def test_a_soft_layer_over_a_half_space_in_3d(offset, backend, check):
    check(cases.layer_over_half_space(offset, backend=backend), 0.05)


def admittance_of(absorption):
    reflection = (1 - absorption) ** 0.5
    return (1 - reflection) / (1 + reflection)


@pytest.mark.parametrize(
    ("size", "degrees", "modes"),
    mostly_slow(
        ((5.0, 4.0), 25, [(1, 0), (2, 1), (3, 2), (6, 4)]),
        ((5.0, 4.0), None, [(1, 0), (2, 1), (3, 2)]),
        ((5.0, 4.0), 0, [(1, 0), (2, 1), (3, 2)]),
        ((5.0, 4.0), 45, [(1, 0), (2, 1), (3, 2), (6, 4)]),
        ((5.0, 4.0), 8, [(1, 0), (2, 1), (3, 2), (6, 4)]),
        ((5.0, 4.0, 3.0), 25, [(1, 0, 0), (1, 1, 1), (2, 1, 1), (5, 4, 3)]),
        quick=2,
    ),
)
@pytest.mark.filterwarnings("ignore:grid.spacing gives")  # for the top of each mode's own wavelet
def test_the_modes_of_a_turned_room_and_their_decay(size, degrees, modes, check):
    errors = cases.room(size, degrees, {"absorption": 0.2}, admittance_of(0.2), modes)
    check(errors / [0.005, 0.05], 1)


@pytest.mark.parametrize("equation", mostly_slow("acoustic", "scalar", "elastic"))
@pytest.mark.parametrize("at", mostly_slow(None, 0.0, 0.37, quick=3))
def test_a_wall_absorbs_what_each_band_asks(equation, at, check):
    """A plane wave in 1D meets the grid's boundary, or a region `at` so many cells past a node."""
    wall = {"absorption": [0.1, 0.3, 0.6, 0.4], "bands": [125.0, 250.0, 500.0, 1000.0]}
    model, end = medium(AIR, [], equation), 30.0
    if at is not None:
        model["regions"] = [{"kind": "layer", "top": end + 0.02 * at, "wall": wall}]
    scenario = {
        "grid": {"shape": {"z": 1501 if at is None else 1520}, "spacing": 0.02},
        "medium": model,
        "boundary": {"z_max": wall} if at is None else {},
        "sources": [{"at": {"z": 20.0}, "wavelet": {"kind": "ricker", "frequency": 600.0}}],
        "receivers": [{"at": {"z": 25.0}}],
        "time": {"duration": 0.08},
    }
    t, p = cases.traces(cases.run(scenario))
    waves = np.exp(-2j * np.pi * np.outer(wall["bands"], t))
    direct, echo = (np.abs(waves @ (p[:, 0] * part)) for part in (t < 0.03, t >= 0.03))
    check(1 - (echo / direct) ** 2 - wall["absorption"], 0.02)


def test_a_wall_is_passive_for_any_table():
    rng, frequencies = np.random.default_rng(0), np.geomspace(1, 1e5, 500)
    for count in rng.integers(2, 8, 20):
        fitted = walls.absorbing(rng.uniform(0, 1, count), [125 * 2**k for k in range(count)])
        assert fitted.at(frequencies).real.min() >= 0


@pytest.mark.parametrize(
    ("degrees", "offset"), mostly_slow((0, 0.0), (33, 0.2), (0, 0.3), (45, 0.1))
)
def test_a_hydrophone_just_under_a_void(degrees, offset, check):
    """There the pressure falls to zero, so the least error in the fit would show."""
    check(cases.shallow_hydrophones(degrees, offset, [0.1, 0.25, 0.5, 0.75, 1, 1.5, 2.2]), 0.05)


@pytest.mark.parametrize(
    ("upper", "lower", "side", "field"),
    mostly_slow(
        ("void", ROCK, 1, "p"),
        ("void", ROCK, 1, "div"),
        (WATER, ROCK, 1, "p"),
        (WATER, ROCK, -1, "v"),
        ("void", ROCK | {"vp": 4600.0}, 1, "p"),
        ("void", WATER, 1, "v"),
        (WATER, ROCK, 1, "div"),
        quick=4,
    ),
)
@pytest.mark.parametrize("degrees", mostly_slow(22, 0, 8, 35, 45))
def test_fluxes_and_gradients_up_to_a_surface(upper, lower, side, field, degrees, backend, check):
    """By reciprocity, this holds for explosions and moments there too."""
    depths = side * np.array([0.04, 0.25, 0.5, 1, 2])
    check(cases.near_surface(upper, lower, degrees, 100, depths, field, backend=backend), 0.1)


@pytest.mark.parametrize(("cells", "bound"), mostly_slow((1.4, 0.12), (3.3, 0.05)))
def test_the_mean_stress_in_a_thin_weathered_layer(cells, bound, check):
    """The rock under it is five times as stiff."""
    soil, turn = {"vp": 1800.0, "vs": 900.0, "rho": 1800.0}, turned(14)
    spacing, source = cases.wavelength(soil) / 10, np.array([0, 60.0])
    line = [150, 0] + spacing * np.array([[a, d] for d in (0, 0.5, 1) for a in (0, 0.7, 1.5, 3.4)])
    layer, sky = (
        {"kind": "layer", "bottom": depth / turn[0, 0], "dip": {"x": 14.0}}
        for depth in (cells * spacing, 0.0)
    )
    force = {"kind": "force", "direction": place(turn @ [0.8, 0.6]), "at": place(turn @ source)}
    scenario = {
        "grid": grid((-420, -130), (600, 480), spacing),
        "medium": medium(ROCK, [(layer, soil), (sky, "void")]),
        "sources": [force | {"wavelet": RICKER}],
    }
    t, found = record(scenario, line @ turn.T, ["p"], 0.38)
    layers = [soil | {"top": 0.0}, ROCK | {"top": cells * spacing}]
    expected = layered(t, exact.ricker, layers, source, line, force=[0.8, 0.6])[0]
    check([misfit(found[:, k, 0], expected[:, k]) for k in range(len(line))], bound)


@pytest.mark.parametrize(("cells", "bound"), mostly_slow((6, 0.08), (3, 0.2), (12, 0.08)))
def test_the_stress_that_a_small_hole_concentrates(cells, bound, check):
    spacing, centre, source = cases.wavelength(ROCK) / 10, np.array([2.1, -1.3]), [0, -300.0]
    angles, radius = np.radians(np.arange(0, 360, 15)), cells * spacing
    ring = centre + 1.0001 * radius * np.c_[np.cos(angles), np.sin(angles)]
    hole = {"kind": "ellipsoid", "center": place(centre), "radii": radius}
    scenario = {
        "grid": grid((-250, -350), (250, 250), spacing),
        "medium": medium(ROCK, [(hole, "void")]),
        "sources": [{"at": place(source), "wavelet": RICKER}],
    }
    t, found = cases.less_direct(scenario, ring, 0.52)
    expected = scattered(t, exact.ricker, ROCK, "void", centre, radius, np.array(source), ring)
    check(misfit(found, expected), bound)


def test_the_velocity_on_a_wall_is_its_pressure_over_its_impedance(check):
    scenario = {
        "grid": {"shape": {"z": 201}, "spacing": 2.5},
        "medium": medium(WATER, []),
        "boundary": {"z_max": {"impedance": 3e6}},
        "sources": [{"at": {"z": 100.0}, "wavelet": RICKER}],
        "receivers": [{"at": {"z": 500.0}, "fields": ["p", "vz"]}],
        "time": {"duration": 0.6},
    }
    result = cases.run(scenario)
    check(misfit(3e6 * cases.traces(result, field="vz")[1], cases.traces(result)[1]), 0.04)


@slow
def test_the_mean_stress_up_to_a_slope_in_3d(backend, check):
    check(cases.near_surface("void", ROCK, 20, 100, [0, 0.5, 1], "p", 3, backend=backend), 0.05)


@pytest.mark.parametrize("cells", mostly_slow(None, 0.0, 0.3, 0.5, 0.7, 1.2, quick=2))
def test_lambs_problem_at_the_top_of_the_grid(cells, check):
    """The ground is a void's surface so many cells down, or a free boundary with a far hole."""
    spacing, station = cases.wavelength(ROCK) / 10, [[850.0, 0]]
    hole = {"kind": "ellipsoid", "center": {"x": -850.0, "z": 50.0}, "radii": 20.0}
    shape = hole if cells is None else {"kind": "layer", "bottom": 0.0}
    table = grid((-900, 0), (1100, 300), spacing)
    table["origin"]["z"] = -spacing * (cells or 0)
    force = {"kind": "force", "direction": {"z": 1.0}, "at": place([0, 0]), "wavelet": RICKER}
    scenario = {"grid": table, "medium": medium(ROCK, [(shape, "void")]), "sources": [force]}
    scenario["boundary"] = {"z_min": "free"} if cells is None else {}
    t, found = record(scenario, station, ["vx", "vz"], 0.8)
    expected = layered(t, exact.ricker, [ROCK | {"top": 0.0}], [0, 0], station, force=[0, 1])[1]
    check(misfit(found, expected), 0.06)

"""The exact solutions for bodies, layers and modes, each against something independent."""

from functools import partial

import exact
import exact_scattering
import numpy as np
import pytest
from exact import ricker
from exact_layers import layered
from exact_modes import flexural_frequency, room_frequency
from exact_scattering import scattered
from scipy.interpolate import CubicSpline
from scipy.linalg import eigvals
from scipy.special import eval_chebyt, eval_legendre, h2vp, hankel2, jv, jvp
from support import RICKER, misfit, run, traces

WATER = {"vp": 1500.0, "rho": 1000.0}
MUD = {"vp": 1900.0, "rho": 1700.0}
SAND = {"vp": 2200.0, "vs": 1200.0, "rho": 1900.0}
ROCK = {"vp": 3000.0, "vs": 1700.0, "rho": 2300.0}
STEEL = {"vp": 5900.0, "vs": 3200.0, "rho": 7850.0}
T = np.arange(350) * 0.002
TENSOR = np.array([[1.0, 0.4, -2.0], [0.4, 0.0, 0.7], [-2.0, 0.7, -0.3]])

in_2d_and_3d = pytest.mark.parametrize("d", [2, 3])


def points(d, *positions):
    """Leaves out y in 2D."""
    return np.array(positions, float)[:, [0, 2] if d == 2 else [0, 1, 2]]


def monopole(source, receivers, speed):
    distances = np.linalg.norm(receivers - source, axis=1)
    return np.transpose([exact.point_source(len(source), T, r, speed) for r in distances])


def simulate(medium, shape, spacing, source, receivers, kind=None, **tables):
    """The times, p and the velocity, as wavesim finds them."""
    axes = list(shape)
    fields = ["p", *(f"v{axis}" for axis in axes)]
    at = dict(zip(axes, source, strict=True))
    scenario = {
        "grid": {"shape": shape, "spacing": spacing},
        "medium": {"equation": "elastic"} | medium,
        "time": {"duration": 0.5, "dt": 0.0004},
        "sources": [{"at": at, "wavelet": RICKER} | (kind or {})],
        "receivers": [{"points": {"data": receivers, "axes": axes}, "fields": fields}],
    }
    result = run(scenario | tables)
    p, *v = (traces(result, field=field)[1] for field in fields)
    return traces(result)[0], p, np.stack(v, axis=-1)


@in_2d_and_3d
def test_a_fluid_under_a_free_surface_has_an_image_source(d):
    source, image, *receivers = points(
        d, (5, 9, 60), (5, 9, -60), (305, 99, 60), (5, 9, 200), (-90, 40, 3)
    )
    direct, echo = (monopole(at, receivers, 1500.0) for at in (source, image))
    p = partial(layered, T, ricker, source=source, receivers=receivers)
    assert misfit(p([WATER])[0], direct) < 1e-4
    assert misfit(p([WATER | {"top": 0.0}])[0], direct - echo) < 1e-4
    assert misfit(p([WATER | {"top": 0.0}], direct=False)[0], -echo) < 1e-4


@in_2d_and_3d
def test_a_jump_in_density_alone_reflects_equally_at_all_angles(d):
    source, image, *receivers = points(d, (0, 0, -80), (0, 0, 80), (0, 0, -80), (400, 70, -1))
    layers = [WATER, WATER | {"rho": 3000.0, "top": 0.0}]
    p, _ = layered(T, ricker, layers, source, receivers, direct=False)
    assert misfit(p, monopole(image, receivers, 1500.0) / 2) < 1e-4


@pytest.mark.parametrize("q", [np.inf, 20.0])
@pytest.mark.parametrize("kind", ["force", "moment"])
def test_equal_layers_give_the_stokes_solution(kind, q):
    rock = ROCK | {"qp": 2 * q, "qs": q, "reference_frequency": 10.0}
    layers = [rock, rock | {"top": -50.0}, rock | {"top": 70.0}]
    receivers = points(3, (171, 96, 123), (-40, 180, 0), (0, 0, -150))
    strength = {"force": np.array([2.0, -1.0, 2.0]), "moment": TENSOR}[kind]

    def velocity(omega, x):
        vp, vs = (exact.constant_q(omega, c, n * q, 10.0) for c, n in ((3000.0, 2), (1700.0, 1)))
        green = partial(exact.stokes, omega, vp=vp, vs=vs, rho=2300.0)
        if kind == "force":
            return 1j * omega * (strength @ green(x))
        slopes = [(green(x + e) - green(x - e)) / 0.02 for e in 0.01 * np.eye(3)]
        return -1j * omega * np.einsum("jk,kijw->iw", strength, slopes)

    _, v = layered(T, ricker, layers, [0, 0, 0], receivers, **{kind: strength})
    for j, x in enumerate(receivers):
        parts = [lambda omega, i=i, x=x: velocity(omega, x)[i] for i in range(3)]
        assert misfit(v[:, j].T, np.array([exact.by_frequency(f, T, ricker) for f in parts])) < 1e-4


@in_2d_and_3d
def test_layers_are_reciprocal(d):
    layers = [WATER | {"top": 0.0}, SAND | {"top": 90.0}, ROCK | {"top": 170.0}]
    a, b = points(d, (0, 0, 89), (210, 130, 200))
    f, g = points(d, (1, 2, -3), (-2, 1, 1))
    record = partial(layered, T, ricker, layers)
    assert misfit(record(a, b)[0] * 1000, record(b, a)[0] * 2300) < 1e-6
    assert misfit(record(a, b, force=f)[1] @ g, record(b, a, force=g)[1] @ f) < 1e-6


@in_2d_and_3d
def test_a_fluid_slips_along_a_solid_as_a_very_soft_solid_would(d):
    source, *receivers = points(d, (0, 0, -30), (200, 50, -1e-6), (200, 50, 0), (150, 0, -80))
    seabed, t = ROCK | {"top": 0.0}, T[:250]
    p, v = layered(t, ricker, [WATER, seabed], source, receivers)
    assert misfit(v[:, 0, -1], v[:, 1, -1]) < 1e-5
    assert misfit(v[:, 0, 0], v[:, 1, 0]) > 0.5
    soft = layered(t, ricker, [WATER | {"vs": 0.1}, seabed], source, receivers, slowest=1000.0)
    assert misfit(soft[0], p) < 1e-3


def test_lambs_problem_against_the_published_trace(data, record_property):
    t, ground = np.arange(900) * 0.001, {"top": 0.0, "vp": 3200.0, "vs": 1847.5, "rho": 2200.0}
    wavelet = partial(ricker, frequency=14.5, delay=0.1)
    _, v = layered(t, wavelet, [ground], [0, 0], [990, 0], force=[0, 1])
    for name, found in ("x", v[:, 0, 0]), ("z", -v[:, 0, 1]):
        times, values = np.loadtxt(data / f"traces/lamb/V{name}_file_ascii_rec1").T
        late = t - 0.1 - 1.4e-4
        error = misfit(found, np.where(late >= times[0], CubicSpline(times, values)(late), 0))
        record_property(f"misfit of v{name}", float(error))
        assert error < 0.003


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        ({}, {}),
        ({"kind": "force", "direction": {"x": 0.6, "z": -0.8}}, {"force": [0.6, -0.8]}),
        (
            {"kind": "moment", "tensor": {"xx": 1.0, "xz": -2.0, "zz": -0.3}},
            {"moment": TENSOR[::2, ::2]},
        ),
    ],
)
@pytest.mark.quick(1)
def test_a_layer_over_a_half_space_against_a_fine_grid(kind, arguments, record_property):
    source, *receivers = points(2, (60, 0, 150), (300, 0, 0), (20, 0, 40), (250, 0, 180))
    medium = SAND | {"regions": [ROCK | {"kind": "layer", "top": 82.0}]}
    shape, free = {"x": 86, "z": 56}, {"z_min": "free"}
    t, *found = simulate(medium, shape, 4.0, source, np.array(receivers), kind, boundary=free)
    layers = [SAND | {"top": 0.0}, ROCK | {"top": 82.0}]
    error = max(map(misfit, found, layered(t, ricker, layers, source, receivers, **arguments)))
    record_property("misfit", float(error))
    assert error < 0.005


@pytest.mark.slow
def test_a_moment_under_a_layer_against_a_fine_grid_in_3d(record_property):
    source, receivers = [30.0, 40.0, 130.0], points(3, (200, 160, 0), (20, 120, 30))
    tensor = {"xyz"[i] + "xyz"[j]: TENSOR[i, j] for i in range(3) for j in range(i, 3)}
    medium = SAND | {"regions": [ROCK | {"kind": "layer", "top": 66.0}]}
    shape, kind = {"x": 55, "y": 45, "z": 39}, {"kind": "moment", "tensor": tensor}
    boundary = {"z_min": "free", "absorbing_cells": 12}
    t, *found = simulate(medium, shape, 4.0, source, receivers, kind, boundary=boundary)
    layers = [SAND | {"top": 0.0}, ROCK | {"top": 66.0}]
    error = max(map(misfit, found, layered(t, ricker, layers, source, receivers, moment=TENSOR)))
    record_property("misfit", float(error))
    assert error < 0.01


@in_2d_and_3d
@pytest.mark.parametrize(
    ("host", "body", "limit"),
    [
        (WATER, "void", WATER | {"rho": 1e-4}),
        (WATER, "void", 1.0),
        (WATER, "rigid", ROCK | {"rho": 1e11}),
        (WATER, "rigid", 1e13),
        (WATER, MUD, MUD | {"vs": 3.0}),
        (ROCK, "void", WATER | {"rho": 1e-4}),
        (ROCK, "void", SAND | {"rho": 1e-4}),
        (ROCK, "rigid", SAND | {"rho": 1e11}),
    ],
)
def test_one_kind_of_body_is_the_limit_of_another(d, host, body, limit):
    center, source, *receivers = points(d, (5, 6, 7), (-200, 30, 40), (90, 80, 90), (-150, 0, 0))
    p = [scattered(T, ricker, host, b, center, 100.0, source, receivers) for b in (body, limit)]
    assert misfit(*p) < 1e-4


@in_2d_and_3d
@pytest.mark.parametrize("impedance", [0.0, 4e6])
def test_the_pressure_on_a_wall_is_its_impedance_times_the_velocity_into_it(d, impedance):
    center, source, normal = points(d, (0, 0, 0), (-130, 0, 20), (-0.6, 0, 0.8))
    receivers = np.outer([100.0, 100.1, 100.2], normal)
    p = scattered(T, ricker, WATER, impedance, center, 100.0, source, receivers)
    direct = monopole(source, receivers, 1500.0)
    rate = CubicSpline(T, np.c_[p + direct, direct[:, 0]])(T, 1)
    slope = (p + direct) @ [-15, 20, -5]
    assert np.linalg.norm(rate[:, 0] - impedance * slope / 1000) < 1e-3 * np.linalg.norm(rate[:, 3])


@in_2d_and_3d
@pytest.mark.parametrize("outgoing", [False, True])
def test_the_tractions_of_partial_waves_follow_from_hookes_law(d, outgoing):
    """By differences of their potentials along the Cartesian axes, on the unit circle or sphere."""
    n, omega, angle, mu = 3, 4000 - 300j, 0.7, 2300 * 1700.0**2

    def gradient(f):
        return lambda x: np.array([f(x + e) - f(x - e) for e in 3e-4 * np.eye(d)]) / 6e-4

    def angular(cosine):
        return (eval_chebyt if d == 2 else eval_legendre)(n, cosine)

    def potential(k, x):
        r, radial = np.linalg.norm(x), partial(hankel2 if outgoing else jv, n + d / 2 - 1)
        return radial(k * r) / radial(k) * r ** (1 - d / 2) * angular(x[-1] / r)

    def s_wave(x):
        """The curl of the curl of xψ in 3D, and the curl of ∂ψ/∂θ in 2D."""
        psi = partial(potential, omega / 1700)
        stretched = gradient(lambda y: y @ gradient(psi)(y) + (d - 2) * psi(y))
        return stretched(x) + (omega / 1700) ** 2 * x * psi(x)

    axes = points(d, (np.sin(angle), 0, np.cos(angle)), (np.cos(angle), 0, -np.sin(angle)))
    turn = (angular(np.cos(angle + 1e-6)) - angular(np.cos(angle - 1e-6))) / 2e-6
    waves = exact_scattering._waves(d, np.array([omega]), n + 1, ROCK, outgoing)
    for u, wave in zip((gradient(partial(potential, omega / 3000)), s_wave), waves, strict=True):
        strain = gradient(u)(axes[0])
        stress = (2300 * 3000.0**2 - 2 * mu) * np.trace(strain) * np.eye(d) + mu * (
            strain + strain.T
        )
        found = wave[0, n].reshape(2, 2) * [angular(np.cos(angle)), turn]
        assert misfit(found[0], axes @ u(axes[0])) < 1e-4
        assert misfit(found[1], axes @ stress @ axes[0]) < 1e-4


def test_a_rigid_cylinder_against_the_textbook_series():
    def response(omega):
        n, k = np.arange(50)[:, None], omega.clip(0.1, 400) / 1500
        ratio = jvp(n, 100 * k) / h2vp(n, 100 * k)
        terms = ratio * hankel2(n, 250 * k) * hankel2(n, 180 * k) * np.cos(n * np.pi / 2)
        return 0.25j * (2 * terms.sum(axis=0) - terms[0])

    t = T[::2]
    p = scattered(t, ricker, WATER, "rigid", [0, 0], 100.0, [250, 0], [0, 180])
    assert misfit(p[:, 0], exact.by_frequency(response, t, ricker)) < 1e-4


@in_2d_and_3d
@pytest.mark.parametrize(
    ("host", "body"), [(WATER, ROCK), (WATER, MUD), (ROCK, SAND), (ROCK, WATER)]
)
@pytest.mark.quick(1)
def test_a_very_large_body_reflects_like_a_plane(d, host, body, record_property):
    """The error falls as one over the radius, so two radii extrapolate to the plane."""
    source, receiver, down = points(d, (0, 0, -150), (160, 0, -100), (0, 0, 1))
    t = T[:225]
    small, large = (
        scattered(t, ricker, host, body, radius * down, radius, source, receiver)
        for radius in (1e4, 2e4)
    )
    plane, _ = layered(t, ricker, [host, body | {"top": 0.0}], source, receiver, direct=False)
    record_property("misfit", error := float(misfit(2 * large - small, plane)))
    assert error < 0.001


@in_2d_and_3d
def test_the_ringing_of_a_body_does_not_wrap_around(d):
    center, source, receiver = points(d, (0, 0, 0), (-200, 0, 0), (0, 0, 130))
    slow = {"vp": 500.0, "rho": 30.0}
    short, long = (
        scattered(t, ricker, ROCK, slow, center, 100.0, source, receiver)
        for t in (T, np.arange(3000) * 0.002)
    )
    assert misfit(short, long[: len(T)]) < 1e-4


def test_the_flexural_mode_has_the_limits_of_a_thin_plate_and_of_a_half_space():
    k, mu = 2 * np.pi, 7850 * 3200.0**2
    stiffness = mu * (1 - (3200 / 5900) ** 2) * 0.003**3 / 3
    for fluid, added_mass in (None, 0), (WATER, 2 * 1000 / k):
        thin = np.sqrt(stiffness * k**4 / (7850 * 0.003 + added_mass)) / (2 * np.pi)
        assert flexural_frequency(STEEL, fluid, 0.003, 1.0) == pytest.approx(thin, rel=2e-4)
    poisson = ROCK | {"vp": 1700 * np.sqrt(3)}
    rayleigh = 1700 * np.sqrt(2 - 2 / np.sqrt(3))
    assert flexural_frequency(poisson, None, 50.0, 1.0) == pytest.approx(rayleigh)


def test_the_flexural_mode_is_the_one_that_travels_along_a_plate():
    """Opposite pressure sources on its two sides excite the antisymmetric modes alone."""
    t, layers = np.arange(700) * 0.004, [WATER, STEEL | {"top": -10.0}, WATER | {"top": 10.0}]
    receivers = [[x, z] for x in (1500.0, 1550.0) for z in (-11.0, 11.0)]
    p, _ = layered(t, ricker, layers, [0, -11], receivers)
    f = flexural_frequency(STEEL, WATER, 20.0, 120.0)
    near, far = np.exp(-2j * np.pi * f * t) @ (p[:, ::2] - p[:, 1::2])
    assert np.angle(near / far) == pytest.approx(2 * np.pi * 50 / 120, rel=0.005)


def test_a_duct_between_two_walls_loses_what_they_fail_to_reflect():
    def spring(f):
        return 1 / (4 + 300 / (1j * f))

    f = room_frequency([5.0, 3.0], 343.0, [(0.3, spring), (0, 0)], (3, 0))
    reflections = np.prod([(1 - y) / (1 + y) for y in (0.3, spring(f))])
    assert reflections * np.exp(-2j * np.pi * f * 10 / 343) == pytest.approx(1)
    assert f.real == pytest.approx(3 * 343 / 10, rel=0.05)


def test_the_modes_of_a_room_against_chebyshev_collocation():
    size, admittances, n = (5.0, 3.3), [(0.05, 0.2), (0.1, 0.0)], 13
    x = -np.cos(np.pi * np.arange(n) / (n - 1))
    slopes = np.polynomial.chebyshev.chebval(x, np.polynomial.chebyshev.chebder(np.eye(n))).T
    slope = slopes @ np.linalg.inv(np.polynomial.chebyshev.chebvander(x, n - 1))
    parts = []  # p_tt = ∇²p at unit speed, with the walls' p_n = -Y p_t put into the inner slope
    for length, (low, high) in zip(size, admittances, strict=True):
        first, inner = slope * 2 / length, np.diag(np.r_[0, np.ones(n - 2), 0])
        parts.append((first @ inner @ first, first * np.r_[low, np.zeros(n - 2), -high]))
    stiffness, damping = (
        np.kron(a, np.eye(n)) + np.kron(np.eye(n), b) for a, b in zip(*parts, strict=True)
    )
    system = np.block([[0 * stiffness, np.eye(n * n)], [stiffness, damping]])
    spectrum = eigvals(system) * 343 / (2j * np.pi)
    for mode in (1, 0), (0, 1), (1, 1), (2, 1), (0, 2):
        f = room_frequency(size, 343.0, admittances, mode)
        assert abs(spectrum - f).min() < 1e-4 * f.imag
        assert f.real == pytest.approx(343 / 2 * np.hypot(*np.divide(mode, size)), rel=0.02)
        assert room_frequency((*size, 2.0), 343.0, [*admittances, (0, 0)], (*mode, 0)) == f

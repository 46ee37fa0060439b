"""Every field can start a wave: plane waves that travel one way, against their exact form."""

import numpy as np
import pytest
from support import ROCK, frames, misfit, refusal, rough, run, small

VP, VS, RHO = ROCK["vp"], ROCK["vs"], ROCK["rho"]
MU, LAMBDA = RHO * VS**2, RHO * (VP**2 - 2 * VS**2)


def plane_wave(kind, direction):
    """Return the speed, and each field's amplitude for a unit particle velocity."""
    n = {axis: k / np.linalg.norm([*direction.values()]) for axis, k in direction.items()}
    a, b = list(n)[-2:]
    v = dict.fromkeys(n, 0.0) | {a: n[b], b: -n[a]} if kind == "S" else n
    speed, along = VS if kind == "S" else VP, sum(n[axis] * v[axis] for axis in n)
    fields = {f"v{axis}": v[axis] for axis in n}
    if kind == "sound":
        return speed, fields | {"p": RHO * speed}
    for i, j in ((i, j) for i in n for j in n if i <= j):
        fields[f"s{i}{j}"] = -(LAMBDA * along * (i == j) + MU * (n[i] * v[j] + n[j] * v[i])) / speed
    return speed, fields


@pytest.mark.parametrize("kind", ["sound", "P", "S"])
@pytest.mark.parametrize("cycles", [{"x": 1, "z": -2}, {"x": 1, "y": 2, "z": 1}], ids=["2D", "3D"])
@pytest.mark.quick(2)
def test_an_oblique_plane_wave_keeps_its_shape(kind, cycles, backend):
    nodes, spacing = {"x": 14, "y": 25, "z": 22}, {"x": 10.0, "y": 12.0, "z": 9.0}
    axes = sorted(cycles, reverse=True)
    k = {axis: 2 * np.pi * count / (nodes[axis] * spacing[axis]) for axis, count in cycles.items()}
    grids = np.meshgrid(*(spacing[a] * np.arange(nodes[a]) for a in axes), indexing="ij")
    phase = sum(k[axis] * grid for axis, grid in zip(axes, grids, strict=True))
    speed, amplitudes = plane_wave(kind, k)
    scenario = {
        "grid": {"shape": {a: nodes[a] for a in axes}, "spacing": {a: spacing[a] for a in axes}},
        "medium": {"equation": "acoustic", "vp": VP, "rho": RHO} if kind == "sound" else ROCK,
        "boundary": {"default": "periodic"},
        "initial": {f: {"data": a * np.sin(phase), "axes": axes} for f, a in amplitudes.items()},
        "time": {"steps": 150, "dt": 0.0002},
        "snapshots": [{"every_steps": 150, "fields": list(amplitudes)}],
    }
    result = run(scenario, backend=backend)
    travelled = np.linalg.norm([*k.values()]) * speed * np.array([0, 0.03])
    expected = np.sin(phase - travelled.reshape(-1, *[1] * len(axes)))
    for name, amplitude in amplitudes.items():
        if amplitude:
            assert misfit(frames(result, field=name), amplitude * expected) < 1e-3, name


def test_a_field_that_the_equation_lacks_is_named():
    message = refusal(small(initial={"vx": {"data": np.ones((31, 41)), "axes": ["z", "x"]}}))
    assert "initial.vx" in message


def seabed(**initial):
    z, x = np.mgrid[:31, :41] * 10.0
    blob = np.exp(-((x - 200) ** 2 + (z - 150) ** 2) / 60**2)
    return small(
        medium=ROCK | {"regions": [{"kind": "layer", "bottom": 145.0, "vs": 0.0}]},
        boundary={"default": "rigid"},
        initial={name: {"data": k * blob, "axes": ["z", "x"]} for name, k in initial.items()},
        sources=[],
        time={"steps": 6000, "dt": 0.001},
        snapshots=[{"every_steps": 100, "fields": ["vx"]}],
    )


@rough
@pytest.mark.parametrize("initial", [{"sxz": 1}, {"sxx": 1, "szz": 1}])
def test_a_stress_across_a_seabed_does_not_accelerate_the_water(initial, backend):
    level = np.linalg.norm(frames(run(seabed(**initial), backend=backend), field="vx"), axis=(1, 2))
    assert 0 < level[-20:].mean() < 1.5 * level[1:21].mean()


def test_unequal_normal_stresses_in_a_fluid_are_refused():
    assert "sxx and szz differ in a fluid" in refusal(seabed(sxx=1))

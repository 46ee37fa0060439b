"""Whole jobs on reduced, stiff and sparse systems, by the clock around the public call.

Each is the best of up to three runs. The SciPy loops take the same steps, with their factorisation.
"""

import tempfile
import time

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import splu

import wavesim


def timed(work, repeats=1):
    best = np.inf
    for _ in range(repeats):
        start = time.perf_counter()
        value = work()
        best = min(best, time.perf_counter() - start)
    return best, value


def misfit(found, expected):
    return np.linalg.norm(np.ravel(found - expected)) / np.linalg.norm(np.ravel(expected))


def reduction(backend, steps=5001, dt=0.0015, wavelets=100):
    tops, speeds = [600.0, 1400.0, 2200.0, 3100.0], [1900.0, 2400.0, 2900.0, 3400.0]
    layers = [{"kind": "layer", "top": z, "vp": vp} for z, vp in zip(tops, speeds, strict=True)]
    line = {"from": {"x": 0.0, "z": 30.0}, "to": {"x": 20000.0, "z": 30.0}, "count": 401}
    source = {"at": {"x": 10000.0, "z": 30.0}, "wavelet": {"kind": "ricker", "frequency": 13.0}}
    scenario = {
        "grid": {"shape": {"x": 2001, "z": 400}, "spacing": 10.0},
        "medium": {"vp": 1500.0, "regions": layers},
        "boundary": {"z_min": "free"},
        "time": {"steps": steps, "dt": dt},
        "sources": [source],
        "receivers": [{"line": line, "every_steps": 3}],
        "snapshots": [{"times": [steps * dt]}],
    }

    def run(given, **overrides):
        return wavesim.run(given, backend=backend, quiet=True, set=overrides)

    one, whole = timed(lambda: run(scenario), 2)
    yield "one grid run", f"{one:.2f} s", ""
    rng, times = np.random.default_rng(0), np.arange(0, 0.6, dt)[:, None]
    phase = (np.pi * rng.uniform(8, 13, wavelets) * (times - rng.uniform(0.2, 0.3, wavelets))) ** 2
    many = {"data": (1 - 2 * phase) * np.exp(-phase), "axes": ["time", "shot"], "dt": dt}
    with tempfile.TemporaryDirectory() as folder:
        options = {"backend": backend, "quiet": True, "overwrite": True}
        tries = 2 if backend == "cuda" else 1  # there the first spends most on compiling
        took, model = timed(lambda: wavesim.reduce(scenario, folder, **options), tries)
        remark = f"{took / one:.1f} grid runs; rank {model.rank}, error {model.error:.1e}"
        yield "reduce", f"{took:.1f} s", remark
        took, own = timed(lambda: run(model))
        pairs = (own.traces, whole.traces), (own.snapshots, whole.snapshots)
        errors = [misfit(ours["main"]["p"][0], theirs["main"]["p"][0]) for ours, theirs in pairs]
        remark = "errors {:.1e} in the traces, {:.1e} in the frame".format(*errors)
        yield "replay one", f"{took:.2f} s", remark
        replay, _ = timed(lambda: run(model, **{"input.wavelet": many}), 2)
    some = wavelets // (10 if backend == "cpu" else 1)  # the CPU steps its shots one by one anyway
    shots = {"shots": {"count": some, "shift": {"x": 0.0}}}
    shots["sources.0.wavelet"] = many | {"data": many["data"][:, :some]}
    on_grid = timed(lambda: run(scenario, **shots))[0] * wavelets / some
    remark = (
        f"{on_grid / replay:.1f} times as fast as the grid's {on_grid:.1f} s, from {some} shots"
    )
    yield f"replay {wavelets}", f"{replay:.2f} s", remark


def laplacian(side, axes):
    line = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    matrix = line
    for _ in range(axes - 1):
        matrix = scipy.sparse.kronsum(matrix, line)
    return (matrix * (side + 1) ** 2).tocsr()


def lowest_mode(side, axes):
    """Return it and its eigenvalue."""
    angle = np.pi / (side + 1)
    shape = np.prod(np.sin(angle * (np.indices([side] * axes) + 1)), axis=0).ravel()
    return shape, axes * (2 - 2 * np.cos(angle)) * (side + 1) ** 2


def versus(name, backend, operator, start, dt, steps, loop, exact):
    scenario = {
        "operator": operator,
        "initial": {"state": start},
        "time": {"dt": dt, "steps": steps},
        "snapshots": [{"times": [steps * dt]}],
    }
    ours, result = timed(lambda: wavesim.run(scenario, backend=backend, quiet=True), 3)
    theirs, last = timed(loop, 3)
    errors = misfit(result.snapshots["main"]["state"][0, 0], exact), misfit(last, exact)
    remark = "{:.2f} times as fast as SciPy's {:.2f} s; errors {:.0e} and {:.0e}"
    return name, f"{ours:.2f} s", remark.format(theirs / ours, theirs, *errors)


def implicit(backend, steps=500):
    for side, axes in (50_000, 1), (224, 2), (24, 3):
        K, (start, rate), dt = laplacian(side, axes), lowest_mode(side, axes), 2e-4
        one = scipy.sparse.eye_array(len(start))

        def crank_nicolson(K=K, one=one, x=start, dt=dt):
            solve, forward = splu((one + dt / 2 * K).tocsc()).solve, (one - dt / 2 * K).tocsr()
            for _ in range(steps):
                x = solve(forward @ x)
            return x

        operator, exact = {"form": "rate", "A": -K}, start * np.exp(-rate * steps * dt)
        yield versus(f"heat {axes}D", backend, operator, start, dt, steps, crank_nicolson, exact)

    K, (start, square), dt = laplacian(224, 2), lowest_mode(224, 2), 0.02
    M = scipy.sparse.eye_array(len(start)) - K / (12 * 225**2)  # consistent, for this stencil

    def newmark():
        solve, x, v = splu((M + dt * dt / 4 * K).tocsc()).solve, start, 0 * start
        for _ in range(steps):
            mean = solve(M @ v - dt / 2 * (K @ x))
            x, v = x + dt * mean, 2 * mean - v
        return x

    exact = start * np.cos(np.sqrt(square / (1 - square / (12 * 225**2))) * steps * dt)
    operator = {"form": "second_order", "mass": M, "stiffness": K}
    yield versus("consistent mass", backend, operator, start, dt, steps, newmark, exact)


def explicit(backend, side=120, steps=5000, dt=2e-4):
    start, square = lowest_mode(side, 2)
    shuffled = np.random.default_rng(0).permutation(side**2)
    for name, order in ("in order", np.arange(side**2)), ("renumbered", shuffled):
        K, x0 = laplacian(side, 2)[order][:, order].sorted_indices(), start[order]

        def leapfrog(K=K, x0=x0):
            x, v = x0.copy(), -dt / 2 * (K @ x0)
            for _ in range(steps):
                x += dt * v
                v -= dt * (K @ x)
            return x

        operator = {"form": "second_order", "mass": np.ones(side**2), "stiffness": K}
        exact = x0 * np.cos(np.sqrt(square) * steps * dt)
        yield versus(
            name, backend, operator | {"method": "central"}, x0, dt, steps, leapfrog, exact
        )


CASES = {
    "cuda": {"reduce": reduction, "implicit": implicit},
    "cpu": {"reduce": reduction, "implicit": implicit, "explicit": explicit},
}

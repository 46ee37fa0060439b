"""The benchmark's cases for other solvers.

Each function gives a callable that runs a number of steps and waits for them, or None where
that solver does not apply. It raises ModuleNotFoundError if the solver is not installed.
"""

import os

import numpy as np

SPACING, DT, FREQUENCY, ORDER, CELLS = 10.0, 5e-4, 15.0, 8, 20


def deepwave(case, medium, backend):
    import deepwave
    import torch

    vp, vs, rho = (
        torch.as_tensor(medium.get(name, 0), device=backend) for name in ("vp", "vs", "rho")
    )
    sources = torch.tensor([[case.source]] * case.shots, device=backend)
    receivers = torch.tensor([case.receivers] * case.shots, device=backend)
    if case.equation == "elastic":
        models = rho * (vp**2 - 2 * vs**2), rho * vs**2, 1 / rho
    else:
        models = (vp, rho) if case.equation == "acoustic" else (vp,)
    pushed, heard = {"scalar": ("", ""), "acoustic": ("_y", "_p"), "elastic": ("_y", "_y")}[
        case.equation
    ]

    def run(steps):
        points = {
            f"source_amplitudes{pushed}": torch.randn(case.shots, 1, steps, device=backend),
            f"source_locations{pushed}": sources,
            f"receiver_locations{heard}": receivers,
        }
        with torch.no_grad():
            getattr(deepwave, case.equation)(
                *models, SPACING, DT, **points, accuracy=ORDER, pml_width=CELLS, pml_freq=FREQUENCY
            )
        if backend == "cuda":
            torch.cuda.synchronize()

    return run


def sweep(case, medium, backend):
    if backend != "cuda" or case.equation == "acoustic":
        return None
    import torch
    from sweep import equations
    from sweep.propagator.torch import PropTorch

    device = torch.device(backend)
    name = "Elastic" if case.equation == "elastic" else "Acoustic"
    equation = getattr(equations, name + "3D" * (len(case.shape) == 3))
    solver = PropTorch(
        equation(spatial_order=ORDER, device=device),
        shape=case.shape,
        dh=SPACING,
        dt=DT,
        device=device,
        abcn=CELLS,
        use_ckpt=False,
        impl="c",
    )
    models = [torch.as_tensor(values, device=device) for values in medium.values()]
    sources = np.array([case.source[::-1]] * case.shots)  # it takes x first
    receivers = np.array([[node[::-1] for node in case.receivers]] * case.shots)

    def run(steps):
        wavelet = np.random.default_rng(2).standard_normal(steps, np.float32)
        with torch.no_grad():
            solver(wavelet, sources, receivers, models=models)
        torch.cuda.synchronize()

    return run


def devito(case, medium, backend):
    """With its usual damping layer, which is cheaper than a PML, and without points."""
    if backend != "cpu":
        return None
    os.environ.setdefault("DEVITO_LANGUAGE", "openmp")
    os.environ.setdefault("DEVITO_LOGGING", "ERROR")
    import devito as dv

    vp = medium["vp"]
    padded = np.pad(vp, CELLS, mode="edge")
    grid = dv.Grid(padded.shape, extent=tuple(SPACING * (n - 1) for n in padded.shape))
    p = dv.TimeFunction(name="p", grid=grid, time_order=2, space_order=ORDER)
    speed, damping = (dv.Function(name=name, grid=grid) for name in ("speed", "damping"))
    p.data[:] = np.random.default_rng(1).random(padded.shape)
    speed.data[:] = padded
    damping.data[:] = np.pad(np.zeros_like(vp), CELLS, constant_values=1e-6)
    residual = p.dt2 / speed**2 + damping * p.dt - p.laplace
    operator = dv.Operator(dv.Eq(p.forward, dv.solve(residual, p.forward)), subs=grid.spacing_map)
    return lambda steps: operator(time_m=0, time_M=steps - 1, dt=DT)


PEERS = {"Deepwave": deepwave, "SWEEP": sweep, "Devito": devito}

"""The benchmark's cases for other solvers.

Each function gives a callable that runs a number of steps and waits for them, or None where
that solver does not apply. It raises ModuleNotFoundError if the solver is not installed.
"""

import os

import numpy as np

SPACING, DT, FREQUENCY, ORDER, CELLS = 10.0, 5e-4, 15.0, 8, 20


def deepwave(case, vp, backend):
    import torch
    from deepwave import scalar

    model = torch.as_tensor(vp, device=backend)
    sources = torch.tensor([[case.source]] * case.shots, device=backend)
    receivers = torch.tensor([case.receivers] * case.shots, device=backend)

    def run(steps):
        with torch.no_grad():
            scalar(
                model,
                SPACING,
                DT,
                source_amplitudes=torch.randn(case.shots, 1, steps, device=backend),
                source_locations=sources,
                receiver_locations=receivers,
                accuracy=ORDER,
                pml_width=CELLS,
                pml_freq=FREQUENCY,
            )
        if backend == "cuda":
            torch.cuda.synchronize()

    return run


def sweep(case, vp, backend):
    if backend != "cuda":
        return None
    import torch
    from sweep import equations
    from sweep.propagator.torch import PropTorch

    device = torch.device(backend)
    equation = equations.Acoustic if vp.ndim == 2 else equations.Acoustic3D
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
    models = [torch.as_tensor(vp, device=device)]
    sources = np.array([case.source[::-1]] * case.shots)  # it takes x first
    receivers = np.array([[node[::-1] for node in case.receivers]] * case.shots)

    def run(steps):
        wavelet = np.random.default_rng(2).standard_normal(steps, np.float32)
        with torch.no_grad():
            solver(wavelet, sources, receivers, models=models)
        torch.cuda.synchronize()

    return run


def devito(case, vp, backend):
    """With its usual damping layer, which is cheaper than a PML, and without points."""
    if backend != "cpu":
        return None
    os.environ.setdefault("DEVITO_LANGUAGE", "openmp")
    os.environ.setdefault("DEVITO_LOGGING", "ERROR")
    import devito as dv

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

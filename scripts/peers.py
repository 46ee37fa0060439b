"""The benchmark's cases for other solvers.

Each function gives a callable that runs a number of steps and waits for them, or None where
that solver does not apply. It raises ModuleNotFoundError if the solver is not installed.
"""

import os

import numpy as np

SPACING, DT, FREQUENCY, ORDER, CELLS = 10.0, 5e-4, 15.0, 8, 20
_SWEEP_EQUATIONS = {
    ("scalar", "isotropic", 2): "Acoustic",
    ("scalar", "isotropic", 3): "Acoustic3D",
    ("elastic", "isotropic", 2): "Elastic",
    ("elastic", "isotropic", 3): "Elastic3D",
    ("acoustic", "TTI", 2): "AcousticTTI",
    ("elastic", "TTI", 2): "ElasticTTISG",
    ("elastic", "TTI", 3): "ElasticTTISG3D",
}


def deepwave(case, medium, backend):
    if case.symmetry == "TTI":
        return None
    import deepwave
    import torch

    vp, vs, rho, epsilon, delta, gamma = (
        torch.as_tensor(medium.get(name, 0), device=backend)
        for name in ("vp", "vs", "rho", "epsilon", "delta", "gamma")
    )
    sources = torch.tensor([[case.source]] * case.shots, device=backend)
    receivers = torch.tensor([case.receivers] * case.shots, device=backend)
    c33, c55, name, options = rho * vp**2, rho * vs**2, case.equation, {}
    if case.symmetry == "VTI":
        c13 = ((c33 - c55) * (c33 * (1 + 2 * delta) - c55)).sqrt() - c55
        shear, name = [c55] * (name == "elastic"), f"{name}_vti"
        models = c33 * (1 + 2 * epsilon), c13, c33, *shear, 1 / rho
        options = {"c66": c55 * (1 + 2 * gamma)} if "gamma" in medium else {}
    elif case.equation == "elastic":
        models = c33 - 2 * c55, c55, 1 / rho
    else:
        models = (vp, rho) if case.equation == "acoustic" else (vp,)
    options |= {"accuracy": ORDER, "pml_width": CELLS, "pml_freq": FREQUENCY}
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
            getattr(deepwave, name)(*models, SPACING, DT, **points, **options)
        if backend == "cuda":
            torch.cuda.synchronize()

    return run


def sweep(case, medium, backend):
    """Its acoustic TTI has no CUDA kernels of its own, and runs through torch.compile."""
    name = _SWEEP_EQUATIONS.get((case.equation, case.symmetry, len(case.shape)))
    if backend != "cuda" or not name:
        return None
    import torch
    from sweep import equations
    from sweep.propagator.torch import PropTorch

    device = torch.device(backend)
    equation = getattr(equations, name)(spatial_order=ORDER, device=device)
    compiled = {"use_compile": True} if name == "AcousticTTI" else {"impl": "c"}
    solver = PropTorch(
        equation,
        shape=case.shape,
        dh=SPACING,
        dt=DT,
        device=device,
        abcn=CELLS,
        use_ckpt=False,
        **compiled,
    )
    if case.symmetry == "TTI":
        zero = np.zeros_like(medium["vp"])
        medium = {"gamma": zero, "azimuth": zero} | medium
        medium |= {angle: np.radians(medium[angle]) for angle in ("tilt", "azimuth")}
        keys = (
            "vp vs rho epsilon delta gamma tilt azimuth"
            if "vs" in medium
            else "vp epsilon delta tilt"
        )
        medium = {key: medium[key] for key in keys.split()}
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

    if case.symmetry == "TTI":
        return _devito_tti(case, medium)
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


def _devito_tti(case, medium):
    """The solver that comes with it, which has no density. Its units are km/s and ms."""
    from examples.seismic import AcquisitionGeometry, SeismicModel
    from examples.seismic.tti import AnisotropicWaveSolver

    axes, angles = len(case.shape), {"theta": "tilt", "phi": "azimuth"}
    arrays = {name: medium[name].T for name in ("epsilon", "delta")}
    arrays |= {k: np.radians(medium[name].T) for k, name in angles.items() if name in medium}
    grid = (0,) * axes, (SPACING,) * axes, case.shape[::-1]
    model = SeismicModel(*grid, ORDER, medium["vp"].T / 1e3, nbl=CELLS, bcs="damp", **arrays)
    points = (SPACING * np.array(nodes)[:, ::-1] for nodes in (case.receivers, [case.source]))
    end = model.critical_dt * case.steps
    geometry = AcquisitionGeometry(model, *points, 0, end, f0=FREQUENCY / 1e3, src_type="Ricker")
    solver = AnisotropicWaveSolver(model, geometry, space_order=ORDER)
    return lambda steps: solver.forward(time_M=steps - 1)


PEERS = {"Deepwave": deepwave, "SWEEP": sweep, "Devito": devito}

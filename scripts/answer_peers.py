"""Runs the surveys of answer_cases.py in other solvers.

A peer takes a survey, a spacing and a back end. It returns its time step, and a function that
takes the signal to emit and a number of shots. That returns the seconds, and the first shot's
traces at whole steps, as (step, receiver).
"""

import importlib.util
import math
import os
import time
from functools import partial

import numpy as np

from wavesim.physics.stencils import Stencil


def installed(survey, backend):
    """Return each solver's settings to try, by their descriptions."""
    if backend == "cuda" and importlib.util.find_spec("deepwave"):
        widths = survey.layers
        return {"Deepwave": {f"a PML of {n}": partial(deepwave, cells=n) for n in widths}}
    if backend == "cpu" and importlib.util.find_spec("devito"):
        pairs = [(order, cells) for order in (8, 16) for cells in (20, 40)]
        return {
            "Devito": {
                f"order {k}, a sponge of {n}": partial(devito, order=k, cells=n) for k, n in pairs
            }
        }
    return {}


def deepwave(survey, spacing, backend, cells):
    """Its highest order is 8. Its vertical velocity lies half a cell below the model's nodes."""
    import deepwave
    import torch

    is_solid, axes = survey.equation == "elastic", len(survey.lengths)
    medium = survey.sampled(spacing, 0.5 * is_solid)
    options = {
        "accuracy": 8,
        "pml_width": cells,
        "pml_freq": survey.top / 4,
        "courant_number": 0.77,
    }
    suffix = "_y" * is_solid

    def call(dt, **points):
        vp, vs, rho = (torch.as_tensor(medium.get(k, 0)).to(backend) for k in ("vp", "vs", "rho"))
        models = (rho * (vp**2 - 2 * vs**2), rho * vs**2, 1 / rho) if is_solid else (vp,)
        with torch.no_grad():
            return getattr(deepwave, survey.equation)(*models, spacing, dt, **points, **options)

    def points_of(signal, shots):
        def nodes(points):
            found = torch.as_tensor(np.rint(np.divide(points, spacing)).astype(int))
            return found.repeat(shots, 1, 1).to(backend)

        amplitudes = torch.as_tensor(signal / spacing**axes * (1 if is_solid else -1)).float()
        return {
            f"source_amplitudes{suffix}": amplitudes.repeat(shots, 1, 1).to(backend),
            f"source_locations{suffix}": nodes([survey.source]),
            f"receiver_locations{suffix}": nodes(survey.receivers),
        }

    # Beyond its own bound on the speed it would take substeps, which the transforms do not know of.
    speed = float(medium["vp"].max())
    if is_solid:
        speed = call(0.1 * spacing / speed, **points_of(np.ones(2), 1)).info.max_vel
    dt = 0.76 * spacing / speed / math.sqrt(axes)

    def run(signal, shots):
        points, start = points_of(signal, shots), time.perf_counter()
        out = call(dt, **points)
        traces = out[-2 if is_solid else -1].cpu().numpy()[0].T
        seconds = time.perf_counter() - start
        assert out.info.step_ratio == 1
        if is_solid:  # its samples lie half a step early
            traces = (traces[:-1] + traces[1:]) / 2
        return seconds, traces

    return dt, run


def devito(survey, spacing, backend, order, cells):
    """Its compiled operator is kept from one call to the next, as a user would keep it."""
    os.environ.setdefault("DEVITO_LANGUAGE", "openmp")
    os.environ.setdefault("DEVITO_LOGGING", "ERROR")
    import devito as dv

    vp = np.pad(survey.sampled(spacing)["vp"], cells, "edge")
    nyquist = Stencil(order).modified_wavenumber(math.pi)
    dt = float(0.96 * 2 * spacing / (vp.max() * nyquist * math.sqrt(vp.ndim)))
    extent = tuple(spacing * (n - 1) for n in vp.shape)
    grid = dv.Grid(vp.shape, extent=extent, origin=(-cells * spacing,) * vp.ndim)
    p = dv.TimeFunction(name="p", grid=grid, time_order=2, space_order=order)
    speed, damping = (dv.Function(name=name, grid=grid) for name in ("speed", "damping"))
    depths = (
        np.maximum(abs(np.arange(n) - (n - 1) / 2) - (n - 1) / 2 + cells, 0) for n in vp.shape
    )
    speed.data[:] = vp
    damping.data[:] = sum((d / cells) ** 2 for d in np.ix_(*depths)) * 12 * vp / (cells * spacing)

    def run(signal, shots):
        source, receivers = (
            dv.SparseTimeFunction(
                name=name,
                grid=grid,
                npoint=len(at),
                nt=len(signal),
                coordinates=np.array(at, float),
            )
            for name, at in (("source", [survey.source]), ("receivers", survey.receivers))
        )
        source.data[:, 0] = signal / spacing**vp.ndim
        loss = damping * (p.forward - p.backward) / (2 * dt)
        update = dv.Eq(p.forward, dv.solve(p.dt2 + loss - speed**2 * p.laplace, p.forward))
        emit = source.inject(p.forward, source * dt**2 * speed**2)
        operator = dv.Operator([update, emit, receivers.interpolate(p)], subs=grid.spacing_map)
        operator(time_m=0, time_M=1, dt=dt)
        start = time.perf_counter()
        for _ in range(shots):
            p.data[:] = 0
            operator(time_m=0, time_M=len(signal) - 1, dt=dt)
            traces = np.array(receivers.data)
        return time.perf_counter() - start, traces

    return dt, run

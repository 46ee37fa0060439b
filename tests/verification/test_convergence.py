"""Measured orders of accuracy, on a standing wave whose exact form is known."""

import numpy as np
import pytest
from support import frames, rough, run

LENGTH, SPEED = 1000.0, 1000.0


def standing_wave(nodes, waves, order, dt, steps):
    """The computed and exact amplitudes of cos(kx) cos(kz) in a periodic square."""
    wave = np.cos(2 * np.pi * waves * np.arange(nodes) / nodes)
    scenario = {
        "run": {"precision": "float64"},
        "grid": {"shape": {"x": nodes, "z": nodes}, "spacing": LENGTH / nodes, "order": order}
        | {"stencil": "taylor"},
        "medium": {"vp": SPEED},
        "boundary": {"default": "periodic"},
        "initial": {"p": {"data": np.outer(wave, wave), "axes": ["z", "x"]}},
        "time": {"steps": steps, "dt": dt},
        "snapshots": [{"every_steps": steps}],
    }
    return frames(run(scenario))[-1, 0, 0], SPEED * np.sqrt(2) * 2 * np.pi * waves / LENGTH


@rough
@pytest.mark.parametrize("order", range(2, 17, 2))
@pytest.mark.quick(1)
def test_order_in_space(order, record_property):
    """Leapfrog's own share of the frequency is known exactly, and is taken out."""
    dt, steps, errors = 0.004, 6, []
    sizes = np.array([40, 48])
    for nodes in sizes:
        amplitude, frequency = standing_wave(int(nodes), 4, order, dt, steps)
        measured = 2 / dt * np.sin(np.arccos(amplitude) / steps / 2)
        errors.append(abs(measured / frequency - 1))
    measured_order = np.log(errors[0] / errors[1]) / np.log(sizes[1] / sizes[0])
    record_property("order", float(measured_order))
    assert measured_order == pytest.approx(order, rel=0.04)


def test_order_in_time(record_property):
    errors = []
    for steps in 100, 200, 400:
        amplitude, frequency = standing_wave(40, 1, 16, 0.9 / steps, steps)
        errors.append(abs(amplitude - np.cos(frequency * 0.9)))
    orders = np.log2(np.divide(errors[:-1], errors[1:]))
    record_property("order", float(orders[-1]))
    assert orders == pytest.approx(2, abs=0.01)

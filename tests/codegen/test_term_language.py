"""The term language: its checks, and the generated kernels against the NumPy evaluator."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import misfit, random_medium, rough

from wavesim import Simulation
from wavesim.arrays import to_host
from wavesim.physics.equations import EQUATIONS
from wavesim.physics.evaluator import Evaluator
from wavesim.physics.terms import (
    Coefficient,
    Derivative,
    Field,
    Interpolation,
    InverseMean,
    Observable,
    Scheme,
    Update,
)
from wavesim.planning import make_plan
from wavesim.solver.plan import PlanOptions

P, VX, VZ = Field("p"), Field("vx", "x"), Field("vz", "z")


@pytest.mark.parametrize(
    "term",
    [
        Derivative(VX, "z"),
        Derivative(P, "x"),
        VX,
        P * VZ,
        Interpolation(VX, "z"),
        Coefficient("bulk", "x") * P,
        InverseMean("density", "z") * Derivative(VX, "x"),
    ],
)
def test_a_term_half_a_cell_off_is_refused(term):
    with pytest.raises(ValueError, match="p lies at '', but its update has a term at"):
        Update(P, P + Derivative(VX, "x") + term)


def test_a_stage_may_not_overwrite_what_its_stencils_read():
    stage = Update(P, P + Derivative(VX, "x")), Update(VX, VX + Derivative(P, "x"))
    with pytest.raises(ValueError, match="while it reads its neighbours"):
        Scheme((stage,), {}, {}, {})


def test_an_observable_with_a_coefficient_is_refused():
    with pytest.raises(ValueError, match="no coefficients or products"):
        Observable(Coefficient("bulk") * P, "Pa")


def kernels_against_evaluator(scenario, backend):
    """Return the largest misfit of any field, after five steps from a random state."""
    plan = make_plan(scenario, backend, PlanOptions(interactive=True))
    scheme, rng = plan.program.scheme, np.random.default_rng(0)
    evaluator = Evaluator(plan.program.layout.grid, scheme, plan.coefficients)
    simulation = Simulation(scenario, backend)
    for name in scheme.initial:
        scale = 1e-6 if name.startswith("v") else 1
        simulation.set_field(name, scale * rng.standard_normal(simulation.field(name).shape))

    def fields():
        arrays = simulation.state().arrays
        return {
            name: to_host(arrays[name][0])[*map(slice, evaluator.shape(field))]
            for name, field in scheme.fields.items()
        }

    expected = fields()
    for _ in range(5):
        expected = evaluator.step(expected)
    simulation.step(5)
    return max(misfit(values, expected[name]) for name, values in fields().items())


def box(medium, shape, order, boundary):
    return {
        "run": {"precision": "float64"},
        "grid": {
            "shape": shape,
            "spacing": dict(zip(shape, (10.0, 8.0, 13.0), strict=False)),
            "order": order,
        },
        "medium": medium,
        "boundary": {"default": "rigid"} | boundary,
        "time": {"steps": 5, "dt": 0.0005},
    }


BOXES = [
    ({"x": 37, "z": 29}, 8, {"z_min": "free", "x_min": "periodic", "x_max": "periodic"}),
    ({"x": 19, "y": 14, "z": 17}, 4, {"x_max": "free", "y_min": "free"}),
]


@rough
@pytest.mark.parametrize("equation", EQUATIONS)
@pytest.mark.parametrize(("shape", "order", "boundary"), BOXES)
@pytest.mark.quick(2)
def test_the_kernels_do_what_the_terms_say(equation, shape, order, boundary, backend):
    scenario = box(random_medium(equation, shape) | {"sampling": "nodes"}, shape, order, boundary)
    assert kernels_against_evaluator(scenario, backend) < 1e-12


@pytest.mark.quick(1)
def test_one_file_adds_an_equation_with_its_keys_kernels_and_stored_medium(backend):
    """In a process of its own, since the scenario's tables are made once."""
    command = [sys.executable, Path(__file__).with_name("toy_equation.py"), backend]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "passed\n"), done.stderr

"""Loads one matrix of a scenario, which in Python may be a SciPy or CuPy LinearOperator."""

import copy

import numpy as np

from wavesim.arrays import Matrix
from wavesim.errors import ScenarioError
from wavesim.inputs import Inputs, about
from wavesim.matrix import linalg
from wavesim.scenario.base import ArrayReference

_SMALL = 3000  # rows and columns, up to which an operator's entries are found, for every method
_THIN = 64  # columns, likewise


def load_matrix(
    key: str, reference: ArrayReference, inputs: Inputs, vector_is: str, transpose: bool = False
) -> Matrix:
    """`vector_is` names the axis of an array that has only one.

    `transpose` applies only to a LinearOperator, whose products with vectors are taken here.
    """
    if not linalg.is_matrix_free(reference.data):
        return inputs.matrix(key, reference, vector_is)
    with about(key):
        if extra := reference.given("key", "axes", "dtype", "shape", "unit", "spacing", "origin"):
            raise ScenarioError(f"a LinearOperator takes no {extra[0]}; remove it")
        operator = _tested(key, reference.data.T if transpose else reference.data, inputs)
    rows, columns = operator.shape
    is_small = columns <= _THIN or (columns <= _SMALL and rows * columns <= _SMALL**2)
    return linalg.entries_of(operator) if is_small else operator


def _tested(key: str, operator: Matrix, inputs: Inputs) -> Matrix:
    """Check its products with random vectors, and return it with a floating-point type."""
    dtype = np.dtype(operator.dtype)  # SciPy guesses int8 for many functions
    dtype = dtype if dtype.char in "fdFD" else np.dtype(float)
    a, b = np.random.default_rng(0).standard_normal((2, operator.shape[1])).astype(dtype)
    try:
        of_a, of_b, of_both = (linalg.applied(operator, v) for v in (a, b, a - 2 * b))
    except NotImplementedError:
        raise ScenarioError("its transpose is needed; give the LinearOperator an rmatvec") from None
    except ValueError as error:
        raise ScenarioError(
            f"the LinearOperator fails on a vector of {len(a):,}: {error}"
        ) from None
    if not (np.isfinite(of_a).all() and np.isfinite(of_b).all()):
        raise ScenarioError("the LinearOperator returns NaN or infinity; correct its matvec")
    if abs(of_both - of_a + 2 * of_b).max() > 1e-3 * abs(of_a).max():
        raise ScenarioError(
            "the LinearOperator is not linear, or it changes from call to call; correct its "
            "matvec, and give any constant term as an input"
        )
    # A resume compares these. They are rounded, since a GPU's sums may vary from run to run.
    ramp = np.linspace(0, 1, len(of_a))
    inputs.note(key, np.array([float(f"{abs(of) @ ramp:.5g}") for of in (of_a, of_b)]))
    operator = copy.copy(operator)
    operator.dtype = np.result_type(dtype, np.complex64 if of_a.dtype.kind == "c" else np.float32)
    return operator

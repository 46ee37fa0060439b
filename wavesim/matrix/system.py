"""Loads the matrices, input and initial state of a scenario, and checks that they fit together."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import scipy.sparse

from wavesim.arrays import Array, DeviceArray, Matrix, to_host
from wavesim.errors import ScenarioError, collect, collect_each, raise_all
from wavesim.inputs import Inputs
from wavesim.matrix import linalg
from wavesim.matrix.linalg import describe, shape_of
from wavesim.matrix.loading import load_matrix
from wavesim.quantities import plural
from wavesim.scenario.matrices import Operator
from wavesim.scenario.tables import MatrixScenario

_KEYS = "A", "E", "mass", "damping", "stiffness", "B", "C", "D", "basis"


@dataclass(frozen=True)
class System:
    matrices: dict[str, Matrix]  # by their keys; a synthesis's A is already transposed
    size: int  # of the state
    order: int  # 2 if the state is followed by its velocity
    u: DeviceArray | None  # (time, shot or one for all, input)
    initial: Array | None  # (shot or one for all, row)
    shots: int
    dtype: np.dtype
    largest: dict[str, float]  # the largest magnitude in each array, by its key

    @property
    def inputs(self) -> int:
        return shape_of(self.matrices["B"])[1] if "B" in self.matrices else 0

    @property
    def width(self) -> int:
        return self.size * self.order

    def with_input(self, u: DeviceArray | None) -> "System":
        """Return it with the input at each step. A sampled wavelet may bring shots of its own."""
        counts = {"initial": self.shots} | ({} if u is None else {"input": u.shape[1]})
        return replace(self, u=u, shots=count_shots(counts))


def load_system(scenario: MatrixScenario, inputs: Inputs, may_rest: bool) -> System:
    """`may_rest` allows a system with no input and no initial state."""
    table = scenario.operator
    keys = table.given(*_KEYS)
    found = dict(
        zip(keys, collect_each(_load_matrix, ((table, k, inputs) for k in keys)), strict=True)
    )
    # These are checked as they were given, so that messages have the user's own indices.
    arrays = {f"operator.{key}": matrix for key, matrix in found.items()}
    if table.transpose and table.A and not linalg.is_matrix_free(table.A.data):
        found["A"] = linalg.transposed(found["A"])
    is_second_order = table.form == "second_order"
    main, fields = ("mass", ["state", "velocity"]) if is_second_order else ("A", ["state"])
    size = shape_of(found[main])[0]
    raise_all(_shape_errors(table, {main: found[main]}, main))  # the rest is measured against it
    _, u, initial = collect(
        lambda: raise_all(_shape_errors(table, found, main)),
        lambda: load_input(scenario, found, size, inputs),
        lambda: _load_initial(scenario, size, inputs),
    )
    if scenario.input is None and (table.form == "synthesis" or not (initial or may_rest)):
        also = "" if table.form == "synthesis" else " or an [initial] state"
        raise ScenarioError(f"nothing would move: add an [input]{also}")

    counts = {f"initial.{key}": len(values) for key, values in initial.items()}
    counts |= {} if u is None else {"input.u": u.shape[1]}
    shots = count_shots(counts)

    arrays |= {f"initial.{key}": values for key, values in initial.items()}
    arrays |= {} if u is None else {"input.u": u}
    dtype = np.result_type(*(array.dtype for array in arrays.values()))
    if precision := scenario.run.precision:
        dtype = np.result_type(precision, np.complex64 if dtype.kind == "c" else np.float32)
    if table.form != "synthesis" and scenario.input is None:
        found = {key: matrix for key, matrix in found.items() if key not in ("B", "D")}
    start = None
    if initial:
        parts = np.broadcast_arrays(*(initial.get(field, np.zeros((1, size))) for field in fields))
        start = np.concatenate(parts, axis=1)
    largest = dict(
        zip(arrays, collect_each(partial(check_values, dtype=dtype), arrays.items()), strict=True)
    )
    return System(found, size, len(fields), u, start, shots, np.dtype(dtype.char), largest)


def count_shots(counts: Mapping[str, int]) -> int:
    shots = max(counts.values(), default=1)
    if any(count not in (1, shots) for count in counts.values()):
        listed = " and ".join(f"{key} has {plural(count, 'shot')}" for key, count in counts.items())
        raise ScenarioError(f"{listed}; make them agree")
    return shots


def _load_matrix(table: Operator, key: str, inputs: Inputs) -> Matrix:
    """Read a vector as a row of C, as the diagonal of E, mass or damping, or else as a column."""
    vector_is = "column" if key == "C" else "row"
    transpose = key == "A" and bool(table.transpose)
    matrix = load_matrix(f"operator.{key}", getattr(table, key), inputs, vector_is, transpose)
    if key in ("E", "mass", "damping") and 1 in shape_of(matrix):
        return scipy.sparse.diags_array(linalg.to_dense(matrix).ravel(), format="csr")
    return matrix


def _shape_errors(table: Operator, found: dict[str, Matrix], main: str) -> Iterator[str]:
    size = shape_of(found[main])[0]
    against = f"{main} is {describe(found[main])}" + " once transposed" * bool(table.transpose)
    for key, matrix in found.items():
        rows, columns = shape_of(matrix)
        if (
            key == "C"
            and table.form == "second_order"
            and rows == columns == size > 1
            and not table.damping
        ):
            yield (
                f"operator.C is {describe(matrix)}, and there is no damping. Many files call the "
                "damping C: if this one does, use the key damping. C is recorded as C x"
            )
        if key == "B":
            problem = rows != size and f"needs {size} rows"
        elif key in ("C", "basis"):
            problem = columns != size and f"needs {size} columns"
        elif key == "D":
            wanted = shape_of(found["C"])[0], shape_of(found["B"])[1] if "B" in found else size
            if (rows, columns) != wanted:
                yield (
                    f"operator.D is {describe(matrix)}, but must be {wanted[0]} × {wanted[1]}, "
                    "with a row for each output and a column for each input"
                )
            continue
        elif key == main:
            problem = table.form != "synthesis" and rows != columns and "must be square"
        else:
            problem = (rows, columns) != (size, size) and "must be the same size"
        if problem:
            because = "" if key == main else f", since {against}"
            turned = ""
            if key in ("B", "C", "basis") and size in (rows, columns):
                turned = '; if it is stored transposed, add axes = ["column", "row"]'
            yield f"operator.{key} is {describe(matrix)}, but {problem}{because}{turned}"


def load_input(
    scenario: MatrixScenario, found: dict[str, Matrix], size: int, inputs: Inputs
) -> DeviceArray | None:
    if scenario.input is None:
        return None
    key = "A" if scenario.operator.form == "synthesis" else "B"
    about = f"{key} is {describe(found[key])}" if key in found else "there is no B"
    about += " once transposed" * bool(scenario.operator.transpose)
    if key not in found:
        found[key] = scipy.sparse.eye_array(size, format="csr", dtype=np.float32)
    rows, width = shape_of(found[key])
    if rows != size:
        return None  # B has an error of its own, and cannot tell the shape of u
    if scenario.input.u is None:
        if width != (count := len(scenario.input.wavelets)):
            raise ScenarioError(
                f"input.wavelet is {'one signal' if count == 1 else f'{count} signals'}, but "
                f"{about}, which makes {plural(width, 'input')}; give a list with a wavelet for "
                "each, or give u"
            )
        return None
    u = inputs.signal(
        "input.u", scenario.input.u, dict.fromkeys(("time", "shot", "input")), ["time", "input"]
    )
    if width == len(u) == 1 and not scenario.input.u.axes:
        u = u.swapaxes(0, 2)  # a row, as MATLAB keeps a signal
    if u.shape[2] != width:
        raise ScenarioError(
            f"input.u has {plural(len(u), 'sample')} of {plural(u.shape[2], 'input')}, "
            f"but {about}, so it needs {width}; check its axes"
        )
    return u


def _load_initial(scenario: MatrixScenario, size: int, inputs: Inputs) -> dict[str, Array]:
    table, given = scenario.operator, scenario.initial.given("state", "velocity")
    if "velocity" in given and table.form != "second_order":
        raise ScenarioError('initial.velocity belongs to form = "second_order"; remove it')
    if given and table.form == "synthesis" and not table.accumulate:
        raise ScenarioError(
            "initial.state has no effect on a synthesis; remove it, or set operator.accumulate"
        )
    found = {}
    for key in given:
        values = inputs.signal(
            f"initial.{key}",
            getattr(scenario.initial, key),
            {"shot": None, "index": size},
            ["index"],
        )
        found[key] = to_host(values).copy()
    return found


def check_values(key: str, values: Matrix, dtype: np.dtype) -> float:
    if (largest := linalg.largest(values)) <= float(np.finfo(dtype).max):
        return largest
    if place := linalg.first_not_finite(values):
        one_block = key.startswith("operator") and len(place) == 3 and len(values) == 1
        shown = place[1:] if one_block else place
        raise ScenarioError(f"{key} is {values[place]} at index {shown}; values must be finite")
    raise ScenarioError(f"{key} reaches {largest:.3g}, too much for {dtype}; raise run.precision")

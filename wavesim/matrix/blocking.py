"""Sizes the time blocks of a matrix run to the device's memory and speed."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse

from wavesim.arrays import Array, DeviceArray, Matrix, to_host, widened
from wavesim.matrix import linalg
from wavesim.matrix.costs import Costs, Size
from wavesim.matrix.methods import Method
from wavesim.matrix.operators import is_streamed
from wavesim.matrix.plan import RecurrencePlan, SynthesisPlan
from wavesim.matrix.system import System
from wavesim.quantities import plural
from wavesim.solver.plan import Choices
from wavesim.solver.preparation import Effort

_PLAIN_BYTES = 512 << 20  # of a block of single steps
_BLOCK_BYTES = 2 << 30  # of a block that is one product
_STREAM_BYTES = 128 << 20  # of each of an uploader's three buffers


@dataclass(frozen=True)
class Budget:
    """What the blocks may take of the device."""

    costs: Costs
    time_block: int | None  # as the scenario asks
    free: int  # bytes
    in_place: bool  # whether the device works on host arrays without copying them

    def state_bytes(self, steps: int, width: int) -> int:
        """Return the size of that many states of every shot in a batch."""
        return steps * self.costs.shots * width * self.costs.dtype.itemsize

    def steps_within(self, limit: int, width: int, u: DeviceArray | None) -> int:
        """Return the most states that fit in `limit` bytes, and whose input fits beside them."""
        most = limit // self.state_bytes(1, width)
        if u is not None:
            for_input = min(_STREAM_BYTES if is_streamed(u) else 4 * _BLOCK_BYTES, self.free // 16)
            most = min(most, for_input // self.state_bytes(1, u.shape[2]))
        return max(most, 1)

    def input_bytes(self, u: DeviceArray | None, steps: int) -> int:
        if u is None:
            return 0
        buffer = self.state_bytes(steps, u.shape[2])
        if is_streamed(u):
            return 3 * buffer
        return buffer + (u.nbytes if isinstance(u, np.ndarray) else 0)

    def place(self, name: str, matrix: Matrix, choices: Choices) -> tuple[int, int | None]:
        """Return a matrix's bytes on the device, and the rows of a panel if it does not fit."""
        size, dtype, rows = Size.of(matrix), self.costs.dtype, None
        held, row_bytes = size.bytes(dtype), size.columns * dtype.itemsize
        if not size.sparse:
            contiguous = matrix.flags.c_contiguous or matrix.mT.flags.c_contiguous
            if self.in_place and contiguous and matrix.dtype == dtype:
                held = 0
            elif len(matrix) == 1 and held > 0.7 * self.free:
                rows = max(min(_STREAM_BYTES, self.free // 16) // row_bytes, 1)
        rows = choices.setdefault(f"{name}.panel_rows", rows)
        return (3 * rows * row_bytes if rows else held), rows


def plan_recurrence(
    budget: Budget,
    method: Method,
    system: System,
    samples: int,
    choices: Choices,
    warnings: list[str],
) -> RecurrencePlan:
    """Choose between single steps and a matrix power, which advances a block in one product."""
    size, costs, u = method.size, budget.costs, system.u
    held, panel_rows = size.bytes(costs.dtype), None
    if method.name == "step":
        held, panel_rows = budget.place("state", system.matrices["A"], choices)
    free = budget.free - held
    most = budget.steps_within(min(_PLAIN_BYTES, free // 4), size.rows, u)
    plain_length = costs.plain_length(size, min(most, samples), method.host_seconds)

    def seconds(power: int, dtype: np.dtype = costs.dtype) -> float:
        return replace(costs, dtype=dtype).recurrence(size, method.inputs, samples, power)

    if size.sparse or panel_rows:
        power = 1
        why = "powers of a sparse matrix fill in" if size.sparse else "the powers would not fit"
        if (budget.time_block or 1) > 1:
            warnings.append(f"operator.time_block is not used, since {why}")
    elif budget.time_block:
        power, why = min(budget.time_block, samples), "as asked"
    elif (power := costs.best_power(size, method.inputs, samples, free)) == 1:
        why = "the powers would cost more than they save"
    else:
        why = f"predicted to be {seconds(1) / seconds(power):.3g} times as fast as single steps"
    power = int(choices.setdefault("state.time_block", power))
    length: int = choices.setdefault("state.length", power if power > 1 else plain_length)
    held += budget.input_bytes(u, 2 * length)
    precisions, power_effort = [costs.dtype] if power > 1 else [], None
    if power > 1:
        held += costs.power_bytes(size, method.inputs, power)
        wide = widened(costs.dtype)
        if budget.in_place:
            kept = wide.itemsize * (size.entries + size.rows * power * method.inputs)
            took = costs.power_seconds(size, method.inputs, power)
            power_effort = Effort("the matrix power", took, held, kept)
        pays = budget.time_block or seconds(length, wide) < seconds(1)
        if wide != costs.dtype and pays and 3 * held < budget.free:
            precisions.append(wide)
    else:
        held += budget.state_bytes(length + 4, size.rows)
    return RecurrencePlan(
        width=system.width,
        rows=None,
        steps=None,
        length=length,
        per_product=power,
        panel_rows=panel_rows,
        u=u,
        initial=system.initial,
        bytes=held,
        carry_bytes=budget.state_bytes(power, size.rows),
        description=f"{plural(power, 'step')} a product; {why}",
        rule=method.rule,
        dtype=costs.dtype,
        power_precisions=precisions,
        plain_length=plain_length,
        effort=method.effort,
        power_effort=power_effort,
    )


@dataclass(frozen=True)
class Product:
    """The synthesis x = A u, which can be restricted to the rows and samples that outputs need."""

    A: Matrix
    u: DeviceArray
    samples: int
    initial: Array | None
    accumulate: bool
    rows: Array | None = None  # of the whole state; None for all
    steps: Array | None = None

    def with_rows(self, wanted: list[Array], C: Matrix | None = None) -> "Product":
        """Keep the wanted rows and append those of C x, unless that would save little."""
        A, size = self.A, linalg.shape_of(self.A)[0]
        if linalg.is_matrix_free(A) or linalg.is_matrix_free(C):
            return self
        chosen = np.zeros(size, bool)
        for some in wanted:
            chosen[some] = True
        rows = np.flatnonzero(chosen)
        block_diagonal = not linalg.is_sparse(A) and len(A) > 1
        count = len(rows) + (0 if C is None else linalg.shape_of(C)[0])
        if count > size / (8 if block_diagonal else 2):
            return self
        left = linalg.selection(rows, size)
        if C is not None:
            left = scipy.sparse.vstack([left, linalg.to_sparse(C)], format="csr")
        if C is None and not block_diagonal and not linalg.is_sparse(A):
            reduced = A[:, rows]
        else:  # the rows of a block-diagonal matrix are mostly zeros
            reduced = linalg.product(left, linalg.to_sparse(A) if block_diagonal else A)
        initial = None if self.initial is None else (left @ self.initial.T).T
        return replace(self, A=reduced, initial=initial, rows=rows)

    def with_steps(self, steps: Array) -> "Product":
        """Keep these samples. A running sum takes the sum of the inputs between them."""
        u, within = self.u, steps[steps < len(self.u)]
        gaps = np.diff(within)
        if self.accumulate and not np.array_equal(steps, np.arange(len(steps))):
            spans = zip([0, *(steps[:-1] + 1)], steps + 1, strict=True)
            u = np.stack([to_host(u[a:b].sum(axis=0, dtype=widened(u.dtype))) for a, b in spans])
        elif len(gaps) and gaps.min() == gaps.max():  # a view, however large
            u = u[within[0] : within[-1] + 1 : gaps[0]]
        else:
            u = u[within]
        return replace(self, u=u, samples=max(len(steps), 1), steps=steps)


def plan_synthesis(budget: Budget, name: str, product: Product, choices: Choices) -> SynthesisPlan:
    size, costs, asked = Size.of(product.A), budget.costs, budget.time_block
    held, panel_rows = budget.place(name, product.A, choices)

    def within(limit: int) -> int:
        return budget.steps_within(limit, size.rows, product.u)

    free, samples = budget.free - held, product.samples
    if asked == 1:
        most = min(within(min(_PLAIN_BYTES, free // 4)), samples)
        length, why = costs.plain_length(size, most), "as asked"
    elif asked:
        length, why = min(asked, samples), "as asked"
    elif panel_rows:
        length = min(within(free // 2), samples)
        why = "the most that fit, since each block sends the matrix again"
    else:
        length = costs.synthesis_length(size, samples, within(min(_BLOCK_BYTES, free // 4)))
        why = "all there are" if length == samples else "efficient within the memory allowed"
    length = choices.setdefault(f"{name}.length", length)
    per_product = 1 if asked == 1 else length
    resident = not size.sparse and len(product.A) == 1 and not panel_rows
    pays = (
        resident and 5 * held < budget.free and costs.suits_tensor_cores(size, per_product, samples)
    )
    tensor_cores = choices.get(f"{name}.split", pays)

    carry_bytes = budget.state_bytes(2 * product.accumulate, size.rows)
    buffers = budget.state_bytes(length, size.rows) + budget.input_bytes(product.u, length)
    description = [f"{plural(per_product, 'sample')} of {plural(size.rows, 'row')} a product", why]
    if tensor_cores:
        description.append("split into float16 for the tensor cores")
    if panel_rows:
        description.append(f"in panels of {plural(panel_rows, 'row')}")
    return SynthesisPlan(
        width=size.rows,
        rows=product.rows,
        steps=product.steps,
        length=length,
        per_product=per_product,
        panel_rows=panel_rows,
        u=product.u,
        initial=product.initial,
        bytes=(3 * held if tensor_cores else held) + buffers + 2 * carry_bytes,
        carry_bytes=carry_bytes,
        description="; ".join(description),
        A=product.A,
        accumulate=product.accumulate,
        tensor_cores=tensor_cores,
    )

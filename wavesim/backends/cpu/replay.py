"""Records sparse products and copies, and repeats them in one call to C, as a CUDA graph does.

The steps of central differences are first rewritten to do less work, with the same bits.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from wavesim.arrays import Array
from wavesim.backends.cpu.sparse import Job, Table


class Runner:
    """Runs each job at once, or only lists it while some work is being recorded."""

    def __init__(self) -> None:
        self._recorded: list[Job | None] | None = None

    def take(self, job: Job | None) -> bool:
        """Return False if the caller must do the work itself, since it has no job for it."""
        if self._recorded is not None:
            self._recorded.append(job)
            return True
        if job:
            Table([job]).run()
        return job is not None

    def compile(self, work: Callable[[], None]) -> Callable[[], None]:
        """Return a function that does the same as `work`, which is not yet carried out."""
        recorded = self._recorded = []
        try:
            work()
        finally:
            self._recorded = None
        jobs = [job for job in recorded if job]
        if len(jobs) < len(recorded) or len({job.out.dtype for job in jobs}) != 1:
            return work
        rewritten = _in_place(jobs)
        return Table(rewritten or jobs, independent=rewritten is not None).run


class _Step(NamedTuple):
    """Jobs that copy a state to scratch, update it from array to array, and copy it out."""

    source: Array
    inputs: Array | None  # which are copied over the end of the state
    updates: Sequence[Job]
    target: Array

    @property
    def scratch(self) -> list[Array]:
        return [self.updates[0].x, *(job.out for job in self.updates)]

    @property
    def carried(self) -> int:
        """The number of rows that come from the source."""
        return int(self.target.shape[1] - (0 if self.inputs is None else self.inputs.shape[1]))

    def follows(self, before: "_Step") -> bool:
        """Return whether it does the same as that step, to that step's result."""
        ours, theirs = (
            (step.carried, [(j.matrix, j.scale, id(j.x), id(j.out)) for j in step.updates])
            for step in (self, before)
        )
        return ours == theirs and _is_same(self.source, before.target)


def _in_place(jobs: Sequence[Job]) -> list[Job] | None:
    """Rewrite a sequence of equal steps to update each in its target, or return None.

    That saves most copying. The rows that an update leaves alone are skipped. The last kick of a
    step and the first of the next also share their sums, in the rows without damping or input.
    The last step stays as it is, and so leaves the scratch arrays as they would have been.
    """
    steps = _steps(jobs)
    if len(steps) < 2 or not all(step.follows(before) for before, step in pairwise(steps)):
        return None
    scratch = {id(array): array for array in steps[0].scratch}.values()
    inputs = [step.inputs for step in steps if step.inputs is not None]
    if _overlap([*scratch, steps[0].source, *inputs, *(step.target for step in steps)]):
        return None

    first, carried = steps[0], steps[0].carried
    sums = np.empty(first.target.shape, first.target.dtype)
    rewritten: list[Job] = []
    latest = None  # the place of the last product
    for step in steps[:-1]:
        state = step.target
        rewritten.append(Job(None, step.source, state))
        if step.inputs is not None:
            rewritten.append(Job(None, step.inputs, state[:, carried:]))
        for update in step.updates:
            # An empty row adds zero. That turns -0 into +0, which the first step has seen to.
            job = update._replace(x=state, out=state, base=state)
            job = job._replace(skips=0 if step is first else carried)
            if latest is not None and _shares_sums(rewritten[latest], job, carried):
                rewritten[latest] = rewritten[latest]._replace(saves=sums)
                job = job._replace(reuses=sums)
            latest = len(rewritten)
            rewritten.append(job)
    return [*rewritten, *jobs[-len(jobs) // len(steps) :]]


def _shares_sums(before: Job, job: Job, carried: int) -> bool:
    assert before.matrix and job.matrix
    if job.matrix.first_row > carried or job.matrix.first_row != before.matrix.first_row:
        return False
    rows = job.matrix.reusable_rows
    return rows is not None and rows == before.matrix.reusable_rows


def _steps(jobs: Sequence[Job]) -> list[_Step]:
    """Divide the jobs into steps whose updates could all be made in place, or return none."""
    steps, rest = [], iter(jobs)
    for start in rest:
        state, inputs, updates = start.out, None, []
        job = next(rest, None)
        if job and not job.matrix and _is_same(job.out, state[:, -job.out.shape[1] :]):
            inputs, job = job.x, next(rest, None)
        while job and job.matrix and job.x is job.base is state and job.matrix.works_in_place:
            updates.append(job)
            state, job = job.out, next(rest, None)
        if start.matrix or not updates or not job or job.matrix or job.x is not state:
            return []
        steps.append(_Step(start.x, inputs, updates, job.out))
    return steps


def _overlap(arrays: Sequence[Array]) -> bool:
    bounds = sorted(map(np.lib.array_utils.byte_bounds, arrays))
    return any(start < stop for (_, stop), (start, _) in pairwise(bounds))


def _is_same(a: Array, b: Array) -> bool:
    return a is b or (a.ctypes.data, a.shape, a.strides) == (b.ctypes.data, b.shape, b.strides)

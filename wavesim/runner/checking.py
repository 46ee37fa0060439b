"""What `wavesim check` and `wavesim.check` say about a scenario, without running it."""

from dataclasses import dataclass

from wavesim import backends
from wavesim.backends import host
from wavesim.markup import html_table, text_table
from wavesim.planning import make_plan
from wavesim.quantities import size
from wavesim.runner import splitting
from wavesim.runner.runs import disk_needed
from wavesim.scenario.document import Document
from wavesim.solver.plan import Plan, PlanOptions
from wavesim.split import Split
from wavesim.store.contents import describe_shape

_CUDA_BYTES = 60 << 20  # on the host, for the kernels, streams and graphs of any run


@dataclass(frozen=True, repr=False)
class PlanSummary:
    """What a run of a scenario would do and need.

    Attributes:
        dt: The time step, in seconds.
        steps: The number of steps of each shot.
        shots: The number of shots.
        backend: "cuda" or "cpu".
        memory: The bytes that it needs on the device, for each rank if the grid is split.
        disk: The bytes that it needs in a run folder, with its checkpoints.
        summary: The rows that `wavesim check` prints, by label. Their wording may change.
        warnings: The warnings about the scenario.
    """

    dt: float
    steps: int
    shots: int
    backend: str
    memory: int
    disk: int
    summary: dict[str, str]
    warnings: list[str]

    def __repr__(self) -> str:
        return "\n".join([text_table(self.summary), *(f"warning: {w}" for w in self.warnings)])

    def _repr_html_(self) -> str:
        return html_table("Plan", self.summary, (f"Warning: {w}" for w in self.warnings))


def check(scenario: Document, backend: str) -> tuple[Plan, PlanSummary]:
    _, peak_before = host.used_memory()
    split = Split()  # this one process plans as the first rank would, but with the whole model
    split.size = splitting.asked_for(scenario) or 1
    plan = make_plan(scenario, backend, PlanOptions(find_limit=True, split=split))
    device, disk = backends.load(plan.backend), disk_needed(plan, split.size)
    memory = plan.memory.device + plan.memory.transfer
    rows = dict(plan.summary)
    for path, variable in plan.contents.items():
        if variable.values is None:
            rows[path] = describe_shape(variable.dims, variable.shape, variable.nbytes)
    rows["back end"] = f"{device.name} on {device.device} ({plan.backend_reason})"
    each = " on each rank" * (split.size > 1)
    rows["memory"] = f"{size(memory)}{each}, of {size(device.free_memory())} free"
    now, peak = host.used_memory()
    if now and split.size == 1:
        needs = plan.memory
        for_cuda = _CUDA_BYTES + needs.transfer + max(needs.setup, needs.libraries)
        in_run = now + (memory + needs.setup if device.name == "cpu" else for_cuda)
        in_planning = peak if peak > peak_before else 0  # an earlier peak is the caller's own
        rows["host memory"] = f"about {size(max(in_run, in_planning))} at its peak"
    rows["disk"] = f"{size(plan.contents.nbytes)} of results, {size(disk)} with checkpoints"
    counts = int(plan.steps), int(plan.shots)
    return plan, PlanSummary(
        float(plan.dt), *counts, device.name, int(memory), int(disk), rows, list(plan.warnings)
    )

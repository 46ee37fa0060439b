"""What every MPI rank but the root does with a run."""

import socket
import warnings
from contextlib import suppress

from wavesim import backends
from wavesim.errors import RunError, ScenarioError
from wavesim.mpi.communicator import Planning
from wavesim.planning import build, make_plan
from wavesim.runner import jobs, manifest, splitting
from wavesim.runner.batches import Job, Options
from wavesim.runner.logger import WorkerLogger
from wavesim.runner.resuming import plan_again
from wavesim.scenario.document import Document
from wavesim.solver.plan import Plan
from wavesim.solver.preparation import Preparation
from wavesim.store.folder import RunFolder


def run_as_worker(
    folder: RunFolder, scenario: Document | None, length: dict[str, float], options: Options
) -> None:
    """Join the run that the root rank starts or resumes.

    The root's peers set it up with the root. The others wait, and then plan it as a resume would.
    """
    comm = options.comm

    def planned(request: Planning) -> Plan:
        planning = splitting.options_for(request.split, request.least_batch, comm)
        with warnings.catch_warnings(action="ignore"):  # the root issues them
            if request.attributes:
                stored = request.attributes, folder, request.backend
                return plan_again(scenario, length, *stored, planning)[0]
            assert scenario is not None
            return make_plan(scenario, request.backend, planning)

    def built(plan: Plan, attributes: manifest.Attributes | None = None) -> Job:
        preparation = Preparation(quiet=True)
        if attributes:
            preparation.load(folder.prepared, attributes["run_id"])
        return Job(plan, build(plan, preparation), options, WorkerLogger(comm, plan.split.is_first))

    with suppress(ScenarioError):  # opening a GPU takes seconds, which pass while the root plans
        backends.choose(options.backend)
    work, job = splitting.follow_root(planned, built, comm)
    if not work:
        return
    with jobs.as_bad_folder(folder), folder.shared():
        request = Planning(work.split, work.backend, work.attributes, max(map(len, work.batches)))
        if job:  # a peer of the root has planned with its own copy of the scenario
            now = manifest.describe(job.plan, job.built.choices, folder.path)
            manifest.check_same(work.attributes, now, folder.path)
        job = job or built(planned(request), work.attributes)
        plan = job.plan
        job.logger.note(f"using {job.built.stepper.backend.device} on {socket.gethostname()}")
        with jobs.as_run_errors(plan, job.logger), comm.open(folder.result) as file:
            if file.attributes != work.attributes or plan.steps != work.attributes["steps"]:
                raise RunError(
                    f"{folder.result} or its scenario is not the one that rank 0 sees; "
                    "all ranks need the same command and a shared file system"
                )
            jobs.step(job, work, file, folder)

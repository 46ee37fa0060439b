"""The Python API."""

import math
import os
from collections.abc import Iterable, Mapping
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wavesim.errors import ScenarioError
from wavesim.mpi import Communicator
from wavesim.quantities import parse_wall_time
from wavesim.runner import checking, manifest, resuming, runs, workers
from wavesim.runner.batches import Options
from wavesim.runner.logger import Logger
from wavesim.scenario import document
from wavesim.simulation import BackendName, Simulation
from wavesim.store.compressed import AnyReader, find_result
from wavesim.store.folder import RunFolder
from wavesim.store.result import Result

if TYPE_CHECKING:
    from wavesim.reduction import ReducedModel

__all__ = ["Result", "Simulation", "check", "load", "open", "reduce", "resume", "run"]

PathName = str | os.PathLike[str]


def load(path: PathName) -> dict[str, Any]:
    """Return the scenario in a file, as a dict shaped like the TOML, with absolute paths."""
    return document.read(Path(path))


def check(
    scenario: PathName | Mapping[str, Any],
    *,
    backend: BackendName = "auto",
    set: Mapping[str, Any] | Iterable[str] | None = None,
) -> checking.PlanSummary:
    """Return the plan of a scenario without running it. The arguments are those of `run`.

    The plan prints as `wavesim check` does. It has the attributes `dt`, `steps`, `shots`,
    `backend`, `memory` and `disk` (in bytes), `summary` and `warnings`.

    Raises:
        ScenarioError: The input is wrong.
    """
    return checking.check(document.obtain(scenario, set or ()), backend)[1]


def run(
    scenario: PathName | Mapping[str, Any],
    output: PathName | None = None,
    *,
    backend: BackendName = "auto",
    set: Mapping[str, Any] | Iterable[str] | None = None,
    overwrite: bool = False,
    resume: bool = False,
    stop_after: int | None = None,
    max_time: float | str | None = None,
    plot: bool = True,
    quiet: bool = False,
    mpi: bool = False,
) -> Result:
    """Check, run and plot a scenario, given as a file or a dict.

    The scenario's keys are documented in docs/scenarios.md of the source, and those for your own
    matrices in docs/matrices.md. In any installation, the command `wavesim schema` prints every
    key with its type, and `wavesim example` lists scenarios to start from.

    Args:
        scenario: A TOML file, or a dict of the same structure. A dict may hold arrays in place of
            files: those of NumPy, SciPy, CuPy or xarray, or of another result.
        output: The run folder. Without one the result lives in memory; see its
            methods `plot` and `save`.
        backend: "auto", "cuda" or "cpu".
        set: Overrides, as {"time.duration": 2} or ["time.duration=2"].
        overwrite: Replace a run that is in the folder already.
        resume: Continue a run that is in the folder already, or else start it.
        stop_after: Stop at this step of the shot under way.
        max_time: Stop after this long: seconds, or text such as "2h".
        plot: Draw figures when the run is complete.
        quiet: Print nothing but warnings.
        mpi: Under mpirun or srun, share the shots among the ranks. Every rank must then call it.

    Raises:
        ScenarioError: The input is wrong. Nothing has been written.
        RunError: The run failed. What it had saved is kept.
        KeyboardInterrupt: After Ctrl-C. Without a folder, its `result` holds what was computed.
    """
    with runs.joined(None if output is None else Path(output), mpi) as comm:
        options = _options(backend, stop_after, max_time, quiet, comm)
        if overwrite and resume:
            raise ScenarioError("--overwrite and --resume exclude each other; keep one")
        given = document.obtain(scenario, set or ())
        if output is None:
            return runs.in_memory(given, options)
        folder = RunFolder(Path(output))
        if not comm.is_root:
            workers.run_as_worker(folder, given, {}, options)
        elif resume and folder.result.exists():
            manifest.check_resumable(folder, is_changed=True)
            resuming.resume(folder, given, {}, options)
        else:
            runs.start(given, folder, overwrite, options)
    return _finish(folder, plot, quiet) if comm.is_root else open(folder.path)


def resume(
    dir: PathName,
    scenario: PathName | Mapping[str, Any] | None = None,
    *,
    duration: float | None = None,
    steps: int | None = None,
    backend: BackendName = "auto",
    stop_after: int | None = None,
    max_time: float | str | None = None,
    plot: bool = True,
    quiet: bool = False,
    mpi: bool = False,
) -> Result:
    """Continue a run from its newest good checkpoint. The other options are those of `run`.

    Args:
        scenario: Needed if the run's arrays were in memory or its files have moved. It must
            describe the same run, and its arrays are checked by hash.
        duration: Lengthen the run to this many seconds in all.
        steps: Lengthen the run to this many steps in all.
    """
    length = {key: n for key, n in {"duration": duration, "steps": steps}.items() if n is not None}
    with runs.joined(Path(dir), mpi) as comm:
        options = _options(backend, stop_after, max_time, quiet, comm)
        if len(length) > 1:
            raise ScenarioError("--duration and --steps exclude each other; keep one")
        folder = RunFolder.holding(Path(dir))
        given = None if scenario is None else document.obtain(scenario)
        if comm.is_root:
            manifest.check_resumable(folder, is_changed=given is not None or bool(length))
        carry_on = resuming.resume if comm.is_root else workers.run_as_worker
        carry_on(folder, given, length, options)
    return _finish(folder, plot, quiet) if comm.is_root else open(folder.path)


def reduce(
    scenario: PathName | Mapping[str, Any],
    output: PathName,
    *,
    tolerance: float | None = None,
    rank: int | None = None,
    shot: int | None = None,
    backend: BackendName = "auto",
    set: Mapping[str, Any] | Iterable[str] | None = None,
    overwrite: bool = False,
    quiet: bool = False,
) -> "ReducedModel":
    """Turn a linear grid scenario into a reduced model, which replays any wavelet in its band.

    It writes a matrix scenario, `scenario.toml`, and its arrays into the folder `output`. What it
    returns can be passed to `run`, and has the `rank` and the measured `error`.

    Args:
        tolerance: The relative L2 misfit that each output may have; by default 1e-3.
        rank: The size of the model's state, in place of a tolerance.
        shot: The shot to reduce, if the scenario has several.
    """
    from wavesim import reduction

    given = document.obtain(scenario, set or ())
    return reduction.reduce(given, Path(output), tolerance, rank, shot, backend, overwrite, quiet)


def open(dir: PathName) -> Result:
    """Open the results in a run folder, whether the run is finished, stopped or still going.

    `dir` may also be a compressed copy from `wavesim export`.
    """
    file = find_result(Path(dir))
    folder = RunFolder(file.parent)
    return Result(AnyReader(file), folder.read_timing() if file == folder.result else None)


def _options(
    backend: str,
    stop_after: int | None,
    max_time: float | str | None,
    quiet: bool,
    comm: Communicator,
) -> Options:
    if stop_after is not None and not (isinstance(stop_after, Integral) and stop_after >= 0):
        raise ScenarioError(f"--stop-after: must be a step number from 0, not {stop_after!r}")
    seconds = math.inf if max_time is None else parse_wall_time(max_time)
    return Options(
        backend, None if stop_after is None else int(stop_after), seconds, quiet, comm=comm
    )


def _finish(folder: RunFolder, plot: bool, quiet: bool) -> Result:
    result = open(folder.path)
    if result.complete:
        logger = Logger(quiet, folder)
        logger.info(f"results are in {folder.result}")
        if plot:
            try:
                from wavesim import plots  # matplotlib is slow to load

                plots.draw_all(result, folder)
                logger.info(f"figures are in {folder.plots}, and all is shown in {folder.report}")
            except OSError as error:
                logger.warn(f"the run is complete, but its figures could not be saved: {error}")
            except KeyboardInterrupt as interrupt:
                interrupt.add_note("the run is complete; wavesim plot draws its figures")
                raise
    return result

"""Turns a linear grid scenario into a reduced model, which replays any wavelet in its band."""

import sys
import tempfile
import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Integral, Real
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from wavesim import backends
from wavesim.errors import RunError, ScenarioError
from wavesim.grid.plan import GridPlan
from wavesim.markup import text_table
from wavesim.planning import make_plan
from wavesim.quantities import percent, plural, quantity
from wavesim.reduction import folder, validation
from wavesim.reduction.realisation import realise
from wavesim.reduction.target import Target, find_target
from wavesim.reduction.training import Training
from wavesim.scenario.document import Document, without_aperture
from wavesim.simulation import check_shot
from wavesim.solver.plan import PlanOptions
from wavesim.store import durable

DEFAULT_TOLERANCE = 1e-3


@dataclass(frozen=True, repr=False)
class ReducedModel:
    """A reduced model on disk. It stands for its scenario file, as in `wavesim.run(model)`.

    Attributes:
        scenario: The path of that file.
        rank: The size of its state.
        top_frequency: The top of the trained band, in hertz.
        duration: The trained time, in seconds.
        errors: The relative L2 misfit of each output, on wavelets that it was not trained on.
    """

    scenario: Path
    rank: int
    top_frequency: float
    duration: float
    errors: dict[str, float]

    @property
    def error(self) -> float:
        """The largest of `errors`."""
        return max(self.errors.values())

    def __fspath__(self) -> str:
        return str(self.scenario)

    def __repr__(self) -> str:
        band, duration = quantity(self.top_frequency, "Hz", 3), quantity(self.duration, "s")
        rows = {
            "scenario": str(self.scenario),
            "rank": f"{self.rank:,}",
            "trained": f"for wavelets up to {band}, and runs up to {duration}",
            "error": f"{self.error:.1e} at worst, against the grid on untrained wavelets",
        }
        return text_table(rows | {f"  {path}": f"{e:.1e}" for path, e in self.errors.items()})


def reduce(
    given: Document,
    output: Path,
    tolerance: float | None,
    rank: int | None,
    shot: int | None,
    backend: str,
    overwrite: bool,
    quiet: bool,
) -> ReducedModel:
    _check_options(tolerance, rank)
    folder.check_vacant(output, overwrite)
    target = _target(given, backend, shot, float(tolerance or DEFAULT_TOLERANCE))
    training, device = Training(target), backends.load(target.plan.backend)
    expected: tuple[type[Exception], ...] = OSError, *device.failures
    try:
        output.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(".partial", "draft", output) as name:
            draft = _build(target, training, rank, Path(name), quiet)
            if rank is None and _may_be_rounding(target, draft.errors):
                _say("it misses the tolerance; training again in float64", quiet)
                with suppress(ScenarioError):  # if that does not fit, the first model stands
                    wide = replace(target, training_precision="float64")
                    draft = _build(wide, Training(wide), rank, Path(name), quiet)
            folder.move(draft.folder, output)
    except expected as error:
        cause = f"cannot write to {output}" if isinstance(error, OSError) else "the device failed"
        raise RunError(f"{cause}: {error}") from error
    scenario, (_, found, errors) = output.absolute() / folder.SCENARIO, draft
    model = ReducedModel(scenario, found, target.pulse.top, target.duration, errors)
    if rank is None and model.error > target.tolerance:
        warnings.warn(
            f"{max(errors, key=errors.__getitem__)} errs by {percent(model.error)}, which misses "
            f"the tolerance of {percent(target.tolerance)}. It may be faint beside the loudest "
            "waves, which a smaller --tolerance helps with; or a map that takes other samples",
            stacklevel=2,
        )
    if rank is not None and found < rank:
        warnings.warn(f"the rank is {found:,}, since the responses hold no more", stacklevel=2)
    return model


class _Draft(NamedTuple):
    folder: Path
    rank: int
    errors: dict[str, float]


def _build(
    target: Target, training: Training, rank: int | None, parent: Path, quiet: bool
) -> _Draft:
    """Write a model in a new folder within `parent`, and test it."""
    (draft := parent / target.training_precision).mkdir()
    bar = tqdm(
        total=training.steps,
        disable=quiet,
        mininterval=0.2 if sys.stderr.isatty() else 15,
        bar_format="training {percentage:3.0f}%|{bar}| {n}/{total} steps, {remaining} left",
    )
    with bar:
        responses = training.run(bar.update)
    model = realise(target, responses, rank)
    _say(f"writing and testing a model of rank {model.rank:,}", quiet)
    with durable.syncing(draft / folder.BASIS):
        scenario, rank = folder.write_arrays(draft, target, model, responses.bases), model.rank
        del responses, model  # the test needs the device's memory
        folder.write_scenario(draft, scenario, rank)
        return _Draft(draft, rank, validation.errors(target, draft))


def _say(text: str, quiet: bool) -> None:
    if not quiet:
        print(text, file=sys.stderr)


def _may_be_rounding(target: Target, errors: dict[str, float]) -> bool:
    """The pulse leaves a growing stress at a source, whose rounding errors may rival the waves."""
    worst = max(error for path, error in errors.items() if not path.startswith("maps/"))
    return worst > target.tolerance and target.training_precision == "float32"


def _check_options(tolerance: object, rank: object) -> None:
    if tolerance is not None and rank is not None:
        raise ScenarioError("--tolerance and --rank exclude each other; keep one")
    if not (tolerance is None or (isinstance(tolerance, Real) and 1e-4 <= float(tolerance) <= 0.3)):
        raise ScenarioError(f"--tolerance: must lie between 1e-4 and 0.3, not {tolerance!r}")
    if not (rank is None or (isinstance(rank, Integral) and int(rank) >= 1)):
        raise ScenarioError(f"--rank: must be a whole number from 1, not {rank!r}")


def _target(given: Document, backend: str, shot: int | None, tolerance: float) -> Target:
    given = without_aperture(given)  # the basis lies on the whole grid
    plan = make_plan(given, backend, PlanOptions(interactive=True))
    if not isinstance(plan, GridPlan):
        raise ScenarioError("reduce needs a grid, and this scenario has matrices instead")
    if shot is None and plan.shots > 1:
        raise ScenarioError(
            f"the scenario has {plural(plan.shots, 'shot')}, and a reduced model cannot move a "
            "source; choose one with --shot, or give each source a table of its own"
        )
    check_shot(plan, shot or 0)
    return find_target(given, plan, int(shot or 0), tolerance)

"""Draw the figures, movies and report of a `Result`. No display is needed."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from matplotlib.figure import Figure

from wavesim.errors import ScenarioError
from wavesim.plots import colours, gathers, maps, movies, parallel, report, setup, snapshots, style
from wavesim.plots.report import player, reverberation
from wavesim.plots.series import Series, describe_missing, find_series
from wavesim.store import durable
from wavesim.store.folder import RunFolder
from wavesim.store.result import Result

_Drawing = tuple[str, str, Callable[[], Figure]]  # a file name, a caption, and what draws it


def draw_all(
    result: Result,
    folder: RunFolder,
    *,
    time: float | None = None,
    field: str | None = None,
    shot: int | None = None,
    output: str | None = None,
    gain: float = 1.0,
) -> list[Path]:
    """Save one shot's figures and the report, or only the frame at `time`. Return the paths."""
    _check_options(result, time, field, shot, output, gain)
    kinds = ["snapshots", "traces", "maps"] if time is None and output is None else ["snapshots"]
    found = [s for kind in kinds for s in find_series(result, kind, output, field, shot, gain)]
    if not found and (flags := _flags(time=time, field=field, shot=shot, snapshots=output)):
        raise _nothing_to_draw(result, flags)
    limits = {s: colours.snapshot_limit(s) for s in found if s.kind == "snapshots"}
    figures = list(
        _figures(result, shot or 0, found, limits) if time is None else _frames(limits, time)
    )
    clips = player.clip_parts(limits) if time is None else []

    def save(name: str, caption: str, draw: Callable[[], Figure]) -> str:
        image = style.render(draw())
        folder.plots.mkdir(parents=True, exist_ok=True)
        image.save(folder.plots / f"{name}.png", dpi=(style.DPI, style.DPI), compress_level=3)
        return report.figure_html(name, caption, image)

    paths = [folder.plots / f"{name}.png" for name, *_ in figures]
    with style.context():
        drawn = parallel.results_of([*(partial(save, *figure) for figure in figures), *clips])
    if time is None:
        html = {name: text for (name, *_), text in zip(figures, drawn, strict=False)}
        joined = player.joined(drawn[len(figures) :])
        missing = describe_missing(result, found, shot)
        report.write(result, folder, html, joined, missing, reverberation.html(result, found))
        paths.append(folder.report)
    return paths


def draw_movie(
    result: Result,
    path: Path,
    *,
    field: str | None,
    shot: int | None,
    output: str | None,
    gain: float = 1.0,
) -> str:
    """Save a movie of the first snapshots that match the options, and return its description."""
    _check_options(result, None, field, shot, output, gain)
    if not result.snapshots:
        raise ScenarioError("--movie: the run takes no snapshots; add a [[snapshots]] table")
    if field and not any(field in fields for fields in result.snapshots.values()):
        raise ScenarioError(f"--movie: no snapshots hold {field}; add it to their fields")
    if not (series := next(find_series(result, "snapshots", output, field, shot, gain), None)):
        flags = _flags(field=field, shot=shot, snapshots=output)
        raise _nothing_to_draw(result, flags or "--movie")
    with _atomic_output(path, "--movie", (".gif", ".mp4")) as draft, style.context():
        return movies.write(series, draft, is_gif=path.suffix.lower() == ".gif")


def draw_setup(result: Result, path: Path) -> None:
    """Save the set-up figure of the first shot. The run need not have started."""
    with _atomic_output(path, "--plot", (".png", ".pdf", ".svg", ".jpg", ".jpeg")) as draft:
        if not result.medium:
            raise ScenarioError("--plot: a matrix scenario has no medium or survey to draw")
        with style.context():
            setup.draw(result, 0).savefig(draft, format=path.suffix[1:].lower(), dpi=200)


def _figures(
    result: Result, shot: int, found: list[Series], limits: Mapping[Series, float]
) -> Iterator[_Drawing]:
    if result.medium:
        yield f"setup_shot{shot}", "The medium and the survey", partial(setup.draw, result, shot)
    for series in found:
        label, caption = series.label, series.caption
        if series.kind == "snapshots":
            yield f"snapshots_{label}", caption, partial(snapshots.draw, series, limits[series])
        elif series.kind == "maps":
            yield f"map_{label}", caption, partial(maps.draw, series)
        elif gathers.trace_count(series) > gathers.MAX_CURVES:
            yield f"traces_{label}", caption, partial(gathers.draw_image, series)
            yield (
                f"wiggles_{label}",
                f"{caption}, as wiggles",
                partial(gathers.draw_wiggles, series),
            )
        elif gathers.trace_count(series):
            yield f"traces_{label}", caption, partial(gathers.draw_curves, series)


def _frames(limits: Mapping[Series, float], time: float) -> Iterator[_Drawing]:
    def draw(series: Series, frame: int) -> Figure:
        return snapshots.draw_frame(series, limits[series], frame).figure

    for series in limits:
        frame = int(abs(series.times - time).argmin())
        name = f"frame_{series.label}_step{round(series.times[frame] / series.result.dt)}"
        yield name, series.caption, partial(draw, series, frame)


def _check_options(
    result: Result,
    time: float | None,
    field: str | None,
    shot: int | None,
    output: str | None,
    gain: float,
) -> None:
    """Raise an error for an option that asks for something that the run will never hold."""
    groups = *result.snapshots.values(), *result.traces.values(), *result.maps.values()
    fields = sorted({name for group in groups for name in group})
    shots, end = len(result.steps_done), result.steps * result.dt
    if field is not None and field not in fields:
        raise ScenarioError(f"--field {field}: the run has only {', '.join(fields)}")
    if shot is not None and not 0 <= shot < shots:
        raise ScenarioError(f"--shot {shot}: the run's shots go from 0 to {shots - 1}")
    if time is not None and not (0 <= time <= end or math.isclose(time, end)):
        raise ScenarioError(f"--time {time:g}: the run goes from 0 to {end:g} s")
    if not 0 < gain < math.inf:
        raise ScenarioError(f"--gain {gain:g}: must be a positive number, such as 10")
    if output is not None and output not in result.snapshots:
        known = f"only {', '.join(result.snapshots)}" if result.snapshots else "none"
        raise ScenarioError(f"--snapshots {output}: the run has {known}")


def _flags(**options: object) -> str:
    return " ".join(f"--{flag} {value}" for flag, value in options.items() if value is not None)


def _nothing_to_draw(result: Result, flags: str) -> ScenarioError:
    yet = "" if result.complete else " yet"
    return ScenarioError(f"{flags}: the run has nothing of that to draw{yet}; see wavesim info")


@contextmanager
def _atomic_output(path: Path, flag: str, suffixes: Collection[str]) -> Iterator[Path]:
    """Check a path that the user gave, and yield a temporary file that replaces it on success."""
    if path.suffix.lower() not in suffixes:
        known = ", ".join(suffixes)
        raise ScenarioError(f"{flag} {path}: its ending chooses the format; use one of {known}")
    if not path.parent.is_dir():
        raise ScenarioError(f"{flag} {path}: there is no folder {path.parent}; make it first")
    if path.exists() and not path.is_file():
        raise ScenarioError(f"{flag} {path}: that is not a file; choose another name")
    try:
        durable.partial(path).touch()
    except OSError as error:
        raise ScenarioError(f"cannot write {path}: {error.strerror}; choose another") from None
    try:
        yield durable.partial(path)
        durable.commit(path)
    finally:
        durable.discard(path)

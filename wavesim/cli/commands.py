"""The commands and their arguments."""

import ctypes
import json
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer
from typer import Argument, Option

import wavesim
from wavesim import launcher
from wavesim.cli import status

if TYPE_CHECKING:
    from wavesim.simulation import BackendName

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Scenario = Annotated[Path, Argument(metavar="SCENARIO", help="A scenario file, in TOML.")]
Folder = Annotated[Path, Argument(metavar="DIR", help="The folder of a run.")]
FolderOrCopy = Annotated[
    Path, Argument(metavar="DIR", help="The folder of a run, or an exported .h5 file.")
]
Backend = Annotated[str, Option(metavar="auto|cuda|cpu", help="Where to compute.")]
Overrides = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a key, as in time.duration=2. Repeatable."),
]
StopAfter = Annotated[
    int | None, Option(metavar="STEP", help="Stop at this step of the shot under way.")
]
MaxTime = Annotated[str | None, Option(metavar="TIME", help="Stop after this long, such as 2h.")]
NoPlot = Annotated[bool, Option("--no-plot", help="Draw no figures.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Print only warnings and errors.")]
NoMpi = Annotated[bool, Option("--no-mpi", help="Work alone, even under mpirun or srun.")]


def _show_version(asked: bool) -> None:
    if asked:
        print(f"wavesim {wavesim.__version__}")
        raise typer.Exit


@app.callback()
def _(
    version: Annotated[
        bool, Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Time-steps wavefields on a GPU or CPU.

    Exit status: 0 done, 1 failed while running, 2 bad input, 3 stopped early and resumable.
    """


@app.command()
def run(
    scenario: Scenario,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="DIR", help="The run folder [default: outputs/NAME]."),
    ] = None,
    backend: Backend = "auto",
    overrides: Overrides = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a run in the folder.")] = False,
    resume: Annotated[
        bool, Option("--resume", help="Continue a run in the folder, if any.")
    ] = False,
    stop_after: StopAfter = None,
    max_time: MaxTime = None,
    no_plot: NoPlot = False,
    quiet: Quiet = False,
    no_mpi: NoMpi = False,
) -> None:
    """Check a scenario, run it and plot it."""
    folder = output or Path("outputs", scenario.stem)
    with status.running(folder, mpi=not no_mpi):
        if backend != "cpu" and launcher.size() == 1:
            _start_the_driver()
        result = wavesim.run(
            scenario,
            folder,
            backend=cast("BackendName", backend),
            set=overrides or (),
            overwrite=overwrite,
            resume=resume,
            stop_after=stop_after,
            max_time=max_time,
            plot=not no_plot,
            quiet=quiet,
            mpi=not no_mpi,
        )
    if not result.complete:
        status.stopped(folder)


@app.command()
def resume(
    folder: Folder,
    duration: Annotated[
        float | None, Option(metavar="SECONDS", help="Lengthen the run to this.")
    ] = None,
    steps: Annotated[int | None, Option(metavar="N", help="Lengthen the run to N steps.")] = None,
    backend: Backend = "auto",
    stop_after: StopAfter = None,
    max_time: MaxTime = None,
    no_plot: NoPlot = False,
    quiet: Quiet = False,
    no_mpi: NoMpi = False,
) -> None:
    """Continue a run from its newest good checkpoint."""
    with status.running(folder, mpi=not no_mpi):
        result = wavesim.resume(
            folder,
            duration=duration,
            steps=steps,
            backend=cast("BackendName", backend),
            stop_after=stop_after,
            max_time=max_time,
            plot=not no_plot,
            quiet=quiet,
            mpi=not no_mpi,
        )
    if not result.complete:
        status.stopped(folder)


@app.command()
def check(
    scenario: Scenario,
    backend: Backend = "auto",
    overrides: Overrides = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the set-up, as .png, .pdf, .svg or .jpg.")
    ] = None,
) -> None:
    """Print the plan of a scenario without running it."""
    with status.reporting():
        from wavesim.cli import reports

        reports.print_plan(scenario, backend, overrides or [], plot)


@app.command()
def converge(
    scenario: Scenario,
    backend: Backend = "auto",
    overrides: Overrides = None,
    shot: Annotated[int, Option(metavar="N", help="Run this shot.")] = 0,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Estimate the error of each output, with a finer grid."""
    with status.reporting():
        from wavesim.cli import reports

        reports.print_errors(scenario, backend, overrides or [], shot, as_json)


@app.command()
def reduce(
    scenario: Scenario,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="DIR", help="Its folder [default: outputs/NAME_reduced]."),
    ] = None,
    tolerance: Annotated[
        float | None, Option(metavar="MISFIT", help="The error of each output [default: 1e-3].")
    ] = None,
    rank: Annotated[
        int | None, Option(metavar="N", help="The size of its state, in place of a tolerance.")
    ] = None,
    shot: Annotated[int | None, Option(metavar="N", help="This shot, out of several.")] = None,
    backend: Backend = "auto",
    overrides: Overrides = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a model in DIR.")] = False,
    quiet: Quiet = False,
) -> None:
    """Make a small model of a grid that replays any wavelet."""
    with status.reporting():
        model = wavesim.reduce(
            scenario,
            output or Path("outputs", f"{scenario.stem}_reduced"),
            tolerance=tolerance,
            rank=rank,
            shot=shot,
            backend=cast("BackendName", backend),
            set=overrides or (),
            overwrite=overwrite,
            quiet=quiet,
        )
        if not quiet:
            print(model)


@app.command()
def plot(
    folder: FolderOrCopy,
    time: Annotated[
        float | None, Option(metavar="SECONDS", help="Draw the frame nearest to this.")
    ] = None,
    field: Annotated[str | None, Option(metavar="NAME", help="Draw only this field.")] = None,
    shot: Annotated[
        int | None, Option(metavar="N", help="Draw this shot [default: the first].")
    ] = None,
    snapshots: Annotated[
        str | None, Option(metavar="NAME", help="Draw only the snapshots of this name.")
    ] = None,
    gain: Annotated[
        float, Option(metavar="FACTOR", help="Show weaker waves, and clip the strong ones.")
    ] = 1.0,
    movie: Annotated[
        Path | None, Option(metavar="FILE", help="Make a movie instead, as .gif or .mp4.")
    ] = None,
) -> None:
    """Draw the figures and report of a finished, running or stopped run."""
    with status.reporting():
        from wavesim.cli import figures
        from wavesim.store import durable

        status.leave_at_a_signal(lambda: durable.discard(movie) if movie else None)
        figures.print_figures(folder, time, field, shot, snapshots, gain, movie)


@app.command()
def info(
    folder: FolderOrCopy, as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False
) -> None:
    """Show the progress, contents and speed of a run."""
    with status.reporting():
        from wavesim.cli import reports

        reports.print_run(folder, as_json)


@app.command()
def export(
    folder: Folder,
    file: Annotated[
        Path,
        Argument(
            metavar="FILE",
            help="Traces as .sgy, .su, .csv, .wav, .npy or .mat; snapshots, maps and the medium "
            "for ParaView, as .vtkhdf or .xdmf; or a compressed copy, as .h5.",
        ),
    ],
    receivers: Annotated[
        str | None,
        Option(metavar="NAME", help="These receivers [default: main, or the only ones]."),
    ] = None,
    field: Annotated[
        str | None, Option(metavar="NAME", help="This field, if they record several.")
    ] = None,
    shot: Annotated[
        int | None, Option(metavar="N", help="This shot [default: all; for ParaView, the first].")
    ] = None,
    snapshots: Annotated[
        str | None,
        Option(metavar="NAME", help="For ParaView, these snapshots [default: the first]."),
    ] = None,
    maps: Annotated[
        str | None, Option(metavar="NAME", help="For ParaView, this map on its own nodes.")
    ] = None,
    medium: Annotated[
        bool, Option("--medium", help="For ParaView, the medium on the whole grid.")
    ] = False,
    impulse_response: Annotated[
        bool, Option("--impulse-response", help="Remove the wavelet from a .wav file's traces.")
    ] = False,
    sample_rate: Annotated[
        int | None, Option(metavar="HZ", help="Resample a .wav file [default: the traces' rate].")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace FILE if it exists.")] = False,
) -> None:
    """Write the results of a run in another format."""
    with status.reporting():
        from wavesim.export import discard, export

        status.leave_at_a_signal(lambda: discard(file))
        emission = None
        if impulse_response:
            from wavesim.cli.emission import rebuild

            emission = partial(rebuild, folder)
        written = export(
            folder,
            file,
            receivers=receivers,
            field=field,
            shot=shot,
            overwrite=overwrite,
            sample_rate=sample_rate,
            emission=emission,
            snapshots=snapshots,
            maps=maps,
            medium=medium,
        )
        print(f"{file}: {written}")


@app.command()
def example(
    name: Annotated[str | None, Argument(metavar="[NAME]", help="The one to copy.")] = None,
) -> None:
    """List the bundled scenarios, or copy one here with its data."""
    with status.reporting():
        from wavesim.cli import examples

        if name:
            examples.copy(name)
        else:
            examples.print_list()


@app.command()
def schema() -> None:
    """Print the JSON schema of scenario files, for an editor."""
    from wavesim.scenario.schema import json_schema

    print(json.dumps(json_schema(), indent=2))


@app.command()
def doctor() -> None:
    """Try each back end, and say what is missing."""
    with status.reporting():
        from wavesim.cli.doctor import examine

        if not examine():
            raise typer.Exit(status.FAILED)


def _start_the_driver() -> None:
    """Open the first GPU on a thread, which takes about as long as the imports do."""

    def start() -> None:
        with suppress(OSError):
            driver = ctypes.CDLL("libcuda.so.1")
            if driver.cuInit(0) == 0:
                driver.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)

    threading.Thread(target=start).start()


def main() -> None:
    status.print_any_name()
    app(prog_name="wavesim")

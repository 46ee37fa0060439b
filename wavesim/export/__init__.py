"""Write results in the file formats of other programs, for `wavesim export`."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import BinaryIO

from wavesim.errors import RunError, ScenarioError
from wavesim.export import arrays, hdf5, seismic, vtkhdf, wav, xdmf
from wavesim.export.impulse_response import Emission
from wavesim.export.scene import Choice, Scene
from wavesim.export.traces import Traces
from wavesim.store import durable
from wavesim.store.compressed import AnyReader, find_result
from wavesim.store.result import Result

# A writer may return a note for the user, such as the scale factor that it applied.
_TRACE_WRITERS: dict[str, Callable[[Traces, BinaryIO], str | None]] = {
    ".sgy": seismic.write_segy,
    ".segy": seismic.write_segy,
    ".su": seismic.write_su,
    ".csv": arrays.write_csv,
    ".wav": wav.write_traces,
    ".npy": arrays.write_npy,
    ".mat": arrays.write_mat,
}
_HDF5_SUFFIXES = (".h5", ".hdf5")
_PARAVIEW_SUFFIXES = (".vtkhdf", ".xdmf")


def export(
    run: Path,
    target: Path,
    *,
    receivers: str | None = None,
    field: str | None = None,
    shot: int | None = None,
    overwrite: bool = False,
    sample_rate: int | None = None,
    emission: Callable[[int], Emission] | None = None,
    snapshots: str | None = None,
    maps: str | None = None,
    medium: bool = False,
) -> str:
    """Write `target` atomically, and return a description of its contents.

    `emission` gives the wavelet of a shot. With it, a WAV file holds impulse responses.
    """
    source = find_result(run)
    suffix, result = target.suffix.lower(), Result(AnyReader(source))
    if suffix not in (*_TRACE_WRITERS, *_HDF5_SUFFIXES, *_PARAVIEW_SUFFIXES):
        raise ScenarioError(
            f"{target}: its ending chooses the format; "
            f"use {', '.join(_TRACE_WRITERS)} for traces, .vtkhdf or .xdmf for ParaView, "
            "or .h5 for everything"
        )
    if suffix != ".wav" and (emission or sample_rate is not None):
        flag = "--impulse-response" if emission else "--sample-rate"
        raise ScenarioError(f"{flag} is for .wav files; leave it out, or choose that ending")
    if sample_rate is not None and sample_rate < 1:
        raise ScenarioError(f"--sample-rate {sample_rate}: must be positive, such as 48000")
    choice = Choice(snapshots, maps, medium)
    if choice.flags and suffix not in _PARAVIEW_SUFFIXES:
        raise ScenarioError(
            f"{choice.flags[0]} is for .vtkhdf and .xdmf files; leave it out, or choose one"
        )
    _check_target(source, target, overwrite)
    if suffix in _PARAVIEW_SUFFIXES:
        if receivers is not None:
            raise ScenarioError(f"{target} holds no traces; leave out --receivers")
        return _export_scene(Scene(result, choice, field, shot), source, target, overwrite)
    if suffix in _HDF5_SUFFIXES:
        if (receivers, field, shot) != (None, None, None):
            raise ScenarioError(
                f"{target} is a copy of everything; leave out --receivers, --field and --shot, "
                "or choose a format for traces"
            )
        _write(target, lambda file: hdf5.write_copy(source, file))
        return "a compressed copy of the run" + ", which is unfinished" * (not result.complete)
    traces = Traces(result, receivers, field, shot)
    writer = _TRACE_WRITERS[suffix]
    if emission:
        emitted = emission(traces.shots[0])
        writer = partial(wav.write_response, sample_rate=sample_rate, emission=emitted)
    elif sample_rate:
        writer = partial(wav.write_traces, sample_rate=sample_rate)
    note = _write(target, lambda file: writer(traces, file))
    return f"{traces}; {note}" if note else str(traces)


def discard(target: Path) -> None:
    """Remove what an interrupted export to `target` has written."""
    durable.discard(target)
    if target.suffix.lower() == ".xdmf":
        durable.discard(xdmf.data_path(target))


def _export_scene(scene: Scene, source: Path, target: Path, overwrite: bool) -> str:
    if target.suffix.lower() == ".vtkhdf":
        _write(target, partial(vtkhdf.write, scene))
        return str(scene)
    data = xdmf.data_path(target)
    xdmf.check_name(data)
    _check_target(source, data, overwrite)

    def write_data(file: BinaryIO) -> str:
        text = xdmf.write_data(scene, file, data.name)
        target.unlink(missing_ok=True)  # so that an old description never meets the new arrays
        return text

    text = _write(data, write_data) or ""
    _write(target, lambda file: file.writelines([text.encode()]))
    return f"{scene}; the arrays are in {data.name}"


def _check_target(source: Path, target: Path, overwrite: bool) -> None:
    if not os.path.lexists(target):
        if not target.parent.is_dir():
            raise ScenarioError(f"there is no folder {target.parent}; make it, or correct the path")
    elif not target.is_file():
        raise ScenarioError(f"{target} is there already, and is not a file; choose another name")
    elif target.samefile(source) or (
        target.name == "result.h5" and target.with_name("run.lock").exists()
    ):
        raise ScenarioError(f"{target} is a run's own result; choose another name")
    elif not overwrite:
        raise ScenarioError(f"{target} is there already; choose another name, or add --overwrite")


def _write(target: Path, write: Callable[[BinaryIO], str | None]) -> str | None:
    try:
        file = durable.partial(target).open("w+b")
    except OSError as error:
        raise ScenarioError(f"cannot write {target}: {error.strerror}; choose another") from None
    try:
        with file:
            note = write(file)
        durable.commit(target)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise RunError(f"cannot write {target}: {cause}; make room, or use another disk") from error
    finally:
        durable.discard(target)
    return note

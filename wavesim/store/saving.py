"""Writes a result that no run folder holds, such as one in memory, to a new one."""

import json
from collections.abc import Container, Mapping
from dataclasses import replace
from typing import Any
from uuid import uuid4

from wavesim.errors import RunError, ScenarioError
from wavesim.store import durable, result_file
from wavesim.store.contents import STEPS_DONE, Source
from wavesim.store.folder import RunFolder
from wavesim.store.result_file import Reader


def save(
    source: Source,
    outputs: Container[str],
    timing: Mapping[str, Any] | None,
    folder: RunFolder,
    overwrite: bool,
) -> None:
    """`outputs` has the paths of the fields of the traces, snapshots and maps."""
    try:
        _check_folder(source, folder, overwrite)
        folder.check_room(sum(v.nbytes for v in source.variables.values()), reclaimed=True)
        with folder.locked():
            _check_folder(source, folder, overwrite)  # again, now that nobody else can change it
            _write(source, outputs, timing, folder)
    except OSError as error:
        raise ScenarioError(f"cannot use {folder.path} ({error}); choose another folder") from error


def _check_folder(source: Source, folder: RunFolder, overwrite: bool) -> None:
    if folder.path.is_file():
        raise ScenarioError(f"{folder.path} is a file; name a folder")
    if isinstance(source, Reader) and source.path.resolve() == folder.result.resolve():
        raise ScenarioError(f"{folder.path} holds this very result; choose another folder")
    if not overwrite and (found := [p for p in folder.path.glob("*") if p.name != "run.lock"]):
        what = "a run" if folder.result in found else f"files, such as {found[0].name}"
        remedy = "replace it" if folder.result in found else "write beside them"
        raise ScenarioError(
            f"{folder.path} already holds {what}; choose another folder, "
            f"or pass overwrite=True to {remedy}"
        )
    folder.check_vacant(overwrite=True)  # files of the same names that no run has made are kept


def _write(
    source: Source, outputs: Container[str], timing: Mapping[str, Any] | None, folder: RunFolder
) -> None:
    # The step counts are read first, so that they never claim samples that the copy lacks.
    values = {path: source.read(path) for path in source.variables}
    values[STEPS_DONE] = values[STEPS_DONE].copy()
    contents = {
        path: replace(variable, values=None if path in outputs else values[path])
        for path, variable in source.variables.items()
    }
    attributes = {"run_id": uuid4().hex, **source.attributes}
    try:
        folder.set_aside_edits()
        folder.clear()
        result_file.create(folder.result, contents, attributes, values)
        durable.write_text(folder.scenario, attributes["scenario"])
        if timing:
            durable.write_text(folder.timing, json.dumps(timing, indent=2) + "\n")
    except OSError as error:
        raise RunError(f"cannot write the results: {error}") from error

"""A run's manifest: its scenario, input hashes and choices, which a resume must match."""

import copy
import hashlib
import json
import os
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from wavesim.errors import ScenarioError
from wavesim.planning import result_attributes
from wavesim.scenario import document
from wavesim.scenario.document import Document
from wavesim.scenario.validate import validate
from wavesim.solver.plan import Choices, Plan
from wavesim.store.contents import STEPS_DONE
from wavesim.store.folder import RunFolder
from wavesim.store.result_file import Reader

Attributes = Mapping[str, Any]
_FREE_TO_CHANGE = "checkpoint", "time.duration", "time.steps", "run.check_energy"


def describe(plan: Plan, choices: Choices, folder: Path) -> dict[str, Any]:
    """Return a result's attributes. The run id is a hash, so that equal runs give equal files."""
    attributes, digests = result_attributes(plan, choices), plan.inputs.digests()
    scenario = tomllib.loads(attributes["scenario"])
    inputs = {key: {"sha256": digest} for key, digest in digests.items()}
    for key, reference in document.references(scenario):
        if "file" in reference:
            inputs[key]["from_run_folder"] = os.path.relpath(
                Path(document.on_disk(reference["file"])).resolve(), folder.resolve()
            )
    fingerprint = json.dumps([dict(_fingerprint(scenario)), digests, choices], sort_keys=True)
    run_id = hashlib.sha256(fingerprint.encode()).hexdigest()[:32]
    return attributes | {"inputs": json.dumps(inputs), "run_id": run_id}


def is_from_memory(stored: Attributes) -> bool:
    """A run in memory spends no time on hashing its inputs, so its saved result has no hashes."""
    return "inputs" not in stored


def check_resumable(folder: RunFolder, is_changed: bool) -> None:
    """Raise an error if a result that was saved from memory would have to be compared or run."""
    stored = Reader(folder.result)
    is_complete = stored.read(STEPS_DONE).min() == stored.attributes["steps"]
    if is_from_memory(stored.attributes) and (is_changed or not is_complete):
        raise ScenarioError(
            f"{folder.path} was saved from memory, so it has no checkpoint and no hashes of its "
            "inputs, and cannot be continued; run the scenario again, with an output folder"
        )


def stored_scenarios(stored: Attributes, folder: Path) -> list[Document]:
    """Return the stored scenario, and a second one if its files have moved with the run folder."""
    scenario = tomllib.loads(stored["scenario"])
    for _, reference in document.references(scenario):
        if "file" in reference:
            reference["file"] = document.on_disk(reference["file"])
    if is_from_memory(stored):
        return [scenario]
    moved, inputs = copy.deepcopy(scenario), json.loads(stored["inputs"])
    for key, reference in document.references(moved):
        if "file" in reference:
            place = (folder.resolve() / inputs[key]["from_run_folder"]).resolve()
            reference["file"] = str(place) if place.exists() else reference["file"]
    return [scenario] if moved == scenario else [scenario, moved]


def inherit_choices(scenario: Document, stored: Attributes) -> None:
    """Fill in what the stored run chose for [time], and its default snapshots."""
    before = tomllib.loads(stored["scenario"])
    if isinstance(scenario.setdefault("time", {}), dict):
        for key in before["time"].keys() & {"dt", "dispersion_correction"}:
            scenario["time"].setdefault(key, before["time"][key])
    others = any(table.get(key) for table in (scenario, before) for key in ("receivers", "maps"))
    if not others and not scenario.get("snapshots"):
        scenario["snapshots"] = before["snapshots"]


def check_same(stored: Attributes, now: Attributes, folder: Path) -> None:
    scenario = tomllib.loads(now["scenario"])
    # Validation adds the defaults of any keys that are newer than the run.
    earlier = tomllib.loads(document.to_toml(validate(tomllib.loads(stored["scenario"]))))
    before, after = dict(_fingerprint(earlier)), dict(_fingerprint(scenario))
    for key in before | after:
        if before.get(key) != after.get(key):
            raise ScenarioError(
                f"{key} is {after.get(key, 'not set')}, but was {before.get(key, 'not set')} when "
                f"the run in {folder} began; change it back, or begin again with run --overwrite"
            )
    old, new = json.loads(stored["inputs"]), json.loads(now["inputs"])
    for key, reference in document.references(scenario):
        if old[key]["sha256"] != new[key]["sha256"]:
            or_misread = ", unless an earlier wavesim misread it" * ("file" in reference)
            raise ScenarioError(
                f"{key}: {reference.get('file', 'the array')} has changed since the run in "
                f"{folder} began{or_misread}; put the original back, or begin again with run "
                "--overwrite"
            )


def _fingerprint(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the settings that decide the values of a run, by key. Arrays are hashed instead."""
    if key in _FREE_TO_CHANGE or key.endswith((".file", ".data")):
        return
    if isinstance(value, dict | list):
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _fingerprint(inner, f"{key}.{name}".lstrip("."))
    else:
        yield key, value if value == value else "nan"  # a mask's label, which must equal itself

"""Rebuild the wavelet of a stored run, for `wavesim export --impulse-response`.

A result does not hold its wavelets, and an export reads nothing but a result.
"""

import json
from pathlib import Path

import numpy as np

from wavesim.arrays import Array
from wavesim.errors import ScenarioError
from wavesim.export.impulse_response import Emission
from wavesim.inputs import Inputs
from wavesim.runner import manifest
from wavesim.scenario import document, survey
from wavesim.scenario.tables import GridScenario
from wavesim.scenario.validate import validate
from wavesim.solver.wavelets import make_wavelet
from wavesim.store.bandwidth import bandwidth
from wavesim.store.compressed import AnyReader, find_result
from wavesim.store.result import Result

_ALIKE = 1e-6  # of the peak, within which two wavelets are the same


def rebuild(run: Path, shot: int) -> Emission:
    """Return what all the sources of a shot emit, before their `delays` and `weights`."""
    reader = AnyReader(file := find_result(run))
    result = Result(reader)
    if obstacle := _obstacle(result):
        raise ScenarioError(f"--impulse-response: {obstacle}; export the traces without it")
    hashed = json.loads(reader.attributes.get("inputs", "{}"))
    digests = {key: entry["sha256"] for key, entry in hashed.items()}
    tables = [
        scenario["sources"]
        for scenario in manifest.stored_scenarios(reader.attributes, file.parent)
    ]
    errors = []
    for sources in tables:  # with the files where they were, and then beside a folder that moved
        try:
            scenario = validate(result.scenario | {"sources": sources})
            assert isinstance(scenario, GridScenario)
            emitted = {
                (key := f"sources.{number}.wavelet"): _samples(key, source, digests, result, shot)
                for number, source in enumerate(scenario.sources)
            }
        except ScenarioError as error:
            errors.append(error)
        else:
            is_step = getattr(scenario.sources[0].wavelet, "kind", "") == "step"
            return Emission(_common(emitted), result.dt, bandwidth(result).highest, is_step)
    raise errors[-1]


def _obstacle(result: Result) -> str | None:
    if not result.medium:
        return "a matrix run has no sources on a grid"
    if not result.scenario.get("sources"):
        return "the run has no sources"
    if not all("wavelet" in table for table in result.scenario["sources"]):
        return "time-reversed traces are not a wavelet that can be removed"
    if result.scenario.get("initial"):
        return "the run's waves come from [initial] as well as from its sources"
    if "b_over_a" in result.medium:
        return "a nonlinear medium has none"
    return None


def _samples(
    key: str, source: survey.Source, digests: dict[str, str], result: Result, shot: int
) -> Array:
    """Return a table's wavelet at every step, as (time, column)."""
    table, inputs = source.wavelet, Inputs()
    assert table
    if isinstance(table, survey.Samples) and table.file is None:
        raise ScenarioError(
            f"{key}: was {document.IN_MEMORY}, and is not stored; run it with a wavelet from a file"
        )
    if isinstance(table, survey.Samples) and key not in digests:
        raise ScenarioError(
            f"{key}: the result was saved from memory, with no hash to show that {table.file} is "
            "unchanged; run it with an output folder"
        )
    # Zero admits any number of columns. The run checked it, and the hash shows that it still holds.
    wavelet = make_wavelet(key, table, len(result.steps_done), 0, inputs)
    if inputs.record().digests().get(key) != digests.get(key):
        name = getattr(table, "file", "")
        raise ScenarioError(f"{key}: {name} has changed since the run began; put the original back")
    times = np.arange(result.steps + 1) * result.dt - table.delay
    columns = [wavelet.at(times, result.dt, shot, k) for k in range(wavelet.columns)]
    return np.asarray(table.amplitude * np.column_stack(columns))


def _common(emitted: dict[str, Array]) -> Array:
    name, first = next((key, columns[:, :1]) for key, columns in emitted.items())
    for key, columns in emitted.items():
        if np.abs(columns - first).max() > _ALIKE * np.abs(first).max():
            which = f"the points of {key} have" if key == name else f"{name} and {key} are"
            raise ScenarioError(
                f"--impulse-response: {which} different wavelets, and only one can be removed; "
                "give all sources the same, and set them apart with delays and weights"
            )
    return first[:, 0]

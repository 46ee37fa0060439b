"""A finite-element mesh, whose points are the entries of a field."""

from dataclasses import dataclass

from wavesim.arrays import Array, Matrix
from wavesim.errors import ScenarioError
from wavesim.inputs import Inputs
from wavesim.scenario.base import ArrayReference
from wavesim.store.contents import Contents


@dataclass(frozen=True)
class Mesh:
    points: Array
    names: tuple[str, ...]

    def weights(self, key: str, positions: Array) -> Matrix:
        raise NotImplementedError

    def add_to(self, contents: Contents) -> None:
        raise NotImplementedError


def load_mesh(key: str, reference: ArrayReference, inputs: Inputs) -> Mesh:
    raise ScenarioError(f"{key}: meshes cannot be read yet")

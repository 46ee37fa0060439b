"""The plan of a grid run: the data that the planner hands to the stepper."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from wavesim.arrays import Array
from wavesim.codegen.program import Program
from wavesim.grid.aperture import Aperture
from wavesim.grid.cut.tables import CutTables
from wavesim.grid.point_weights import Weigher
from wavesim.grid.recording import Recording
from wavesim.grid.shear_artefact import Canceller
from wavesim.physics.sources import SourceGroup
from wavesim.physics.time_dispersion import Transform
from wavesim.solver.plan import Plan


@dataclass(frozen=True)
class GridPlan(Plan):
    program: Program
    coefficients: Mapping[str, Array]
    pml_speed: float  # for which the absorbing layers are tuned
    top_frequency: float  # of the sources and initial fields; infinite if there are none
    long_wave_share: float  # of their energy, in waves that an absorbing layer may return
    prepares_ahead: bool  # whether one process steps all batches in order, and not on its own cores
    checks_energy: bool
    has_gain: bool  # whether the medium itself can amplify waves
    initial: Mapping[str, Array]  # fields on the nodes at time zero
    sources: Sequence[SourceGroup]
    cancellers: Sequence[Canceller]  # of their shear artefacts
    recording: Recording
    transform: Transform | None  # if time dispersion is removed
    misfit: float  # that dispersion is predicted to cause
    tolerance: float
    cut: CutTables | None
    weigher: Weigher  # of the sources and receivers
    aperture: Aperture | None  # with it, what the device holds is that of the first subgrid

    @property
    def first_shots(self) -> Sequence[int]:
        return self.aperture.first_shots if self.aperture else [0]

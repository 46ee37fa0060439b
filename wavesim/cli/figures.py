"""What `plot` draws and prints."""

from pathlib import Path

from wavesim import api, plots
from wavesim.errors import RunError, ScenarioError
from wavesim.store.folder import RunFolder


def print_figures(path: Path, time: float | None, field: str | None, shot: int | None) -> None:
    folder = RunFolder.holding(path)
    try:
        drawn = plots.draw_all(api.open(path), folder, time=time, field=field, shot=shot)
    except OSError as error:
        raise RunError(f"cannot save the figures: {error}") from error
    if not drawn:
        raise ScenarioError(f"{path} has nothing of that to draw yet; see wavesim info {path}")
    print(*drawn, sep="\n")

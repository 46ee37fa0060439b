"""The frames of the report's player. Their number is bounded, whatever the size of the run."""

import base64
import io
import math
from collections.abc import Mapping
from typing import Any

from PIL import Image

from wavesim.plots import snapshots
from wavesim.plots.reading import spread, thinned
from wavesim.plots.series import Series

_ALL_FRAMES, _MOST_FRAMES, _FEWEST_FRAMES = 160, 60, 8  # in the report, and of one clip
_ALL_CLIPS, _MOST_SHOTS = 8, 4
_MOST_BYTES = 8 << 30  # in the frames of one clip, since large ones are slow to read
_DPI = 92


def clips(scales: Mapping[Series, float]) -> list[dict[str, Any]]:
    """A clip is one field of one output for one shot, as player.js takes it."""
    shots = min(max(_ALL_CLIPS // max(len(scales), 1), 1), _MOST_SHOTS)
    chosen = [
        (series.of_shot(shot), limit)
        for series, limit in scales.items()
        for shot in _shots(series, shots)
    ]
    most = min(max(_ALL_FRAMES // max(len(chosen), 1), _FEWEST_FRAMES), _MOST_FRAMES)
    return [_clip(series, limit, most) for series, limit in chosen]


def embedded(picture: Image.Image) -> str:
    file = io.BytesIO()
    picture.save(file, "WEBP", quality=84, method=0)
    return "data:image/webp;base64," + base64.b64encode(file.getvalue()).decode()


def _shots(series: Series, most: int) -> list[int]:
    """The shot of the figures first, in place of the nearest of some from across the survey."""
    shots = [series.written_shots[k] for k in spread(len(series.written_shots), most)]
    shots.remove(min(shots, key=lambda shot: abs(shot - series.shot)))
    return [series.shot, *shots]


def _clip(series: Series, limit: float, most: int) -> dict[str, Any]:
    frame_bytes = math.prod(series.array.shape[2:]) * series.array.dtype.itemsize
    most = min(most, max(_MOST_BYTES // frame_bytes, _FEWEST_FRAMES))
    frames = range(len(series.times))[thinned(len(series.times), most)]
    pictures = snapshots.stage(series, limit).pictures(frames, _DPI)
    return {
        "field": series.field if series.name == "main" else f"{series.field} ({series.name})",
        "shot": series.shot,
        "shotsWritten": len(series.written_shots),
        "framesWritten": len(series.times),
        "frames": [
            {"time": float(series.times[frame]), "label": series.when(frame), "src": embedded(each)}
            for frame, each in zip(frames, pictures, strict=True)
        ],
    }

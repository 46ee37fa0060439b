"""The data of the report's player. A clip is the animation of one field for one shot."""

import base64
import io
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from wavesim.plots import parallel
from wavesim.plots.movies import BlittedFigure
from wavesim.plots.series import Series, animation_frames

# These limits keep the report small.
_TOTAL_CLIPS, _TOTAL_FRAMES, _MAX_SHOTS = 8, 160, 4
_MIN_CLIP_FRAMES, _MAX_CLIP_FRAMES = 8, 60
_MAX_CLIP_BYTES = 8 << 30  # large frames are slow to read
_PLAYER_DPI = 92


Clip = dict[str, Any]  # the data that player.js shows


def clip_parts(limits: Mapping[Series, float]) -> list[Callable[[], Clip]]:
    """Return jobs that each draw some frames of a clip. Spare processes get parts of their own."""
    shots = min(max(_TOTAL_CLIPS // max(len(limits), 1), 1), _MAX_SHOTS)
    chosen = [(series, shot) for series in limits for shot in _player_shots(series, shots)]
    most = min(_TOTAL_FRAMES // max(len(chosen), 1), _MAX_CLIP_FRAMES)
    jobs: list[Callable[[], Clip]] = []
    for series, shot in chosen:
        own, parts = replace(series, shot=shot), max(parallel.processes() // (2 * len(chosen)), 1)
        frame_bytes = math.prod(own.array.shape[2:]) * own.array.dtype.itemsize
        count = max(min(most, _MAX_CLIP_BYTES // frame_bytes), _MIN_CLIP_FRAMES)
        frames = animation_frames(len(own.times), count)
        split = np.array_split(frames, min(parts, len(frames)))
        jobs += [partial(_clip, own, limits[series], part.tolist()) for part in split]
    return jobs


def joined(parts: Iterable[Clip]) -> list[Clip]:
    clips: dict[tuple[str, int], Clip] = {}
    for part in parts:
        clips.setdefault((part["field"], part["shot"]), part | {"frames": []})["frames"] += part[
            "frames"
        ]
    return list(clips.values())


def _player_shots(series: Series, count: int) -> list[int]:
    """Return evenly spaced shots, led by the figures' shot, which replaces the nearest of them."""
    shots = series.sample_shots(count)
    shots.remove(min(shots, key=lambda shot: abs(shot - series.shot)))
    return [series.shot, *shots]


def _clip(series: Series, limit: float, frames: list[int]) -> Clip:
    images = BlittedFigure(series, limit, _PLAYER_DPI).render(frames)
    return {
        "field": series.field if series.name == "main" else f"{series.field} ({series.name})",
        "shot": series.shot,
        "shotsWritten": len(series.written_shots),
        "framesWritten": len(series.times),
        "frames": [
            {
                "time": float(series.times[k]),
                "label": series.frame_title(k),
                "src": data_url(image),
            }
            for k, image in zip(frames, images, strict=True)
        ],
    }


def data_url(image: Image.Image) -> str:
    file = io.BytesIO()
    image.save(file, "WEBP", quality=84, method=0)
    return "data:image/webp;base64," + base64.b64encode(file.getvalue()).decode()

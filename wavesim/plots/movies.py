"""Movies of snapshots, as GIF or MP4."""

import importlib
import itertools
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from PIL import Image
from tqdm import tqdm

from wavesim.errors import ScenarioError
from wavesim.plots import files, limits, reading, snapshots, style
from wavesim.plots.film import Stage
from wavesim.plots.series import Series
from wavesim.quantities import plural

_MOST_GIF_FRAMES = 300  # Pillow holds them all until the last
_GIF_DPI = 85
_GREYS = 255, *range(248, 160, -4), 128, 96, 64, 32, 0  # or the model would be tinted like waves
_SECONDS = 8  # that a movie lasts, if a usual rate allows
_RATES = 4, 5, 10, 20, 25  # frames a second that a GIF's hundredths of a second can time


def write(series: Series, path: Path) -> str:
    files.check(path, "--movie", (".gif", ".mp4"))
    ffmpeg = _find_ffmpeg() if path.suffix.lower() == ".mp4" else None
    total = len(series.times)
    frames = range(total) if ffmpeg else range(total)[reading.thinned(total, _MOST_GIF_FRAMES)]
    rate = min(_RATES, key=lambda each: abs(each - len(frames) / _SECONDS))
    with files.writing(path) as draft:
        stage = snapshots.stage(series, limits.of_snapshots(series))
        palette = None if ffmpeg else _palette(stage, frames)
        with tqdm(
            stage.pictures(frames, style.DPI if ffmpeg else _GIF_DPI),
            total=len(frames),
            dynamic_ncols=True,
            mininterval=0.2 if sys.stderr.isatty() else 15,  # a batch job's log stays short
            bar_format="{percentage:3.0f}%|{bar}| {n}/{total} frames, {remaining} left",
        ) as pictures:
            if ffmpeg:
                _write_mp4(pictures, draft, rate, ffmpeg)
            else:
                _write_gif(pictures, draft, rate, palette)
    some = f"{len(frames)} of " * (len(frames) < total)
    return f"{series.caption}; {some}{plural(total, 'frame')}, {rate} a second"


def _palette(stage: Stage, frames: range) -> Image.Image:
    """One for the whole movie, so that the model and the bars do not flicker."""
    samples = list(stage.pictures([frames[k] for k in reading.spread(len(frames), 4)], _GIF_DPI))
    width, height = samples[0].size
    strip = Image.new("RGB", (width, height * len(samples)))
    for number, sample in enumerate(samples):
        strip.paste(sample, (0, number * height))
    found = strip.quantize(256 - len(_GREYS), Image.Quantize.MAXCOVERAGE)
    found.putpalette([grey for grey in _GREYS for _ in "rgb"] + (found.getpalette() or []))
    return found


def _write_gif(
    pictures: Iterable[Image.Image], path: Path, rate: int, palette: Image.Image | None
) -> None:
    frames = (picture.quantize(palette=palette, dither=Image.Dither.NONE) for picture in pictures)
    options = {"save_all": True, "duration": 1000 // rate, "loop": 0, "optimize": False}
    next(frames).save(path, "GIF", append_images=frames, **options)


def _find_ffmpeg() -> str:
    try:
        return str(importlib.import_module("imageio_ffmpeg").get_ffmpeg_exe())
    except (ImportError, RuntimeError) as error:
        raise ScenarioError(
            f"--movie: MP4 needs ffmpeg ({error}); add it with pip install '.[movie]', "
            "or ask for a .gif"
        ) from None


def _write_mp4(pictures: Iterable[Image.Image], path: Path, rate: int, ffmpeg: str) -> None:
    """Not by imageio-ffmpeg's writer, which takes no notice of ffmpeg's exit status."""
    rest = iter(pictures)
    first = next(rest)
    # Slides and browsers play only H.264 in yuv420p, whose sides must be even.
    options = (
        f"-y -loglevel error -f rawvideo -pix_fmt rgb24 -s {first.width}x{first.height} -r {rate} "
        "-i - -vf pad=ceil(iw/2)*2:ceil(ih/2)*2:color=white -c:v libx264 -pix_fmt yuv420p "
        "-crf 18 -preset veryfast -movflags +faststart -f mp4"
    )
    command = [ffmpeg, *options.split(), f"file:{path}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdin
        with suppress(BrokenPipeError):  # its own message says why
            process.stdin.writelines(each.tobytes() for each in itertools.chain([first], rest))
        said = process.communicate()[1].decode(errors="replace").strip()
    if process.returncode:
        raise OSError(f"ffmpeg failed: {said}")

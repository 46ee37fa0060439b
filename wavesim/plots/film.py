"""A figure that can show one frame after another."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image


@dataclass(frozen=True)
class Stage:
    figure: Figure
    show: Callable[[int], None]  # changes the figure to a frame
    moving: Sequence[Artist]  # what that changes, and what lies over it

    def still(self, frame: int) -> Figure:
        self.show(frame)
        return self.figure

    def pictures(self, frames: Sequence[int], dpi: float) -> Iterator[Image.Image]:
        """The model, axes and bars are drawn only once."""
        self.figure.set_dpi(dpi)
        canvas = FigureCanvasAgg(self.still(frames[0]))
        if engine := self.figure.get_layout_engine():
            engine.execute(self.figure)
            self.figure.set_layout_engine("none")
        moving = sorted(self.moving, key=Artist.get_zorder)
        for artist in moving:
            artist.set_visible(False)
        self.figure.draw(canvas.get_renderer())  # type: ignore[no-untyped-call]
        backdrop = canvas.copy_from_bbox(self.figure.bbox)  # type: ignore[no-untyped-call]
        for artist in moving:
            artist.set_visible(True)
        for frame in frames:
            self.show(frame)
            canvas.restore_region(backdrop)  # type: ignore[no-untyped-call]
            for artist in moving:
                self.figure.draw_artist(artist)
            yield _pixels(canvas)


def title_of(axes: Axes) -> Artist:
    """`axes.title` is the one in the centre, and ours are on the left."""
    return axes.set_title(axes.get_title("left"))


def picture(figure: Figure) -> Image.Image:
    canvas = FigureCanvasAgg(figure)
    figure.draw(canvas.get_renderer())  # type: ignore[no-untyped-call]
    return _pixels(canvas)


def _pixels(canvas: FigureCanvasAgg) -> Image.Image:
    pixels = canvas.buffer_rgba()  # type: ignore[no-untyped-call]
    return Image.frombuffer("RGBA", pixels.shape[1::-1], pixels, "raw", "RGBA", 0, 1).convert("RGB")

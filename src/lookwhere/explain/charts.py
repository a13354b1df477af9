"""The report's charts, as SVG files."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from lookwhere.explain.drawing import ACCENT, MUTED, PALE, RULE, styled


class Epoch(NamedTuple):
    number: int
    loss: float
    accuracy: float | None  # on val, in percent


def curves(history: Sequence[Epoch]) -> dict[str, bytes]:
    """A chart for each thing that training measured, by its title."""
    series = {
        "Training loss": [(epoch.number, epoch.loss) for epoch in history],
        "Accuracy on val, %": [(e.number, e.accuracy) for e in history if e.accuracy is not None],
    }
    return {title: _curve(points) for title, points in series.items() if points}


def _curve(points: Sequence[tuple[int, float]]) -> bytes:
    with _chart(file := io.BytesIO()) as axes:
        axes.plot(*zip(*points, strict=True), color=ACCENT, marker="o", markersize=3)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.set_xlabel("epoch")
    return file.getvalue()


def calibration(bins: Sequence[tuple[float, float, int]]) -> bytes:
    """Accuracy against confidence. A dot's area grows with its bin's count."""
    with _chart(file := io.BytesIO()) as axes:
        axes.plot((0, 1), (0, 1), color=PALE, linestyle="--", linewidth=1)
        if bins:
            sure, right, counts = zip(*bins, strict=True)
            areas = [10 + 130 * count / max(counts) for count in counts]
            axes.plot(sure, right, color=ACCENT, linewidth=1)
            axes.scatter(sure, right, areas, ACCENT, edgecolors="white", zorder=3, clip_on=False)
        axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="confidence", ylabel="accuracy")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(PercentFormatter(1))
    return file.getvalue()


@contextmanager
def _chart(file: io.BytesIO) -> Iterator[Axes]:
    with styled():
        figure = Figure((3.7, 2.7), layout="constrained")
        axes = figure.add_subplot()
        axes.spines[["top", "right", "left"]].set_visible(False)
        axes.grid(axis="y", color=RULE)
        axes.tick_params(length=0, colors=MUTED, pad=6)
        yield axes
        figure.savefig(file, format="svg", metadata={"Date": None})

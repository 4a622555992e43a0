"""The look that all charts share, and their SVG."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from matplotlib import rc_context, style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from batcheval.report.cells import cell
from batcheval.report.terminal import clipped

# page.css swaps these three for others in dark mode.
INK, MUTED, RULE = "#1f2328", "#6e7781", "#d8dee4"
# Okabe and Ito's, which colour-blind readers tell apart. Lines also differ in their dashes.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#8c8c8c")
DASHES = ("-", "--", "-.", ":", (0, (6, 1.5)), (0, (3, 1, 1, 1, 1, 1)), (0, (1, 3)))
# In inches: narrow enough to read on a phone, where it is scaled to fit.
_WIDTH = 4.7
_STYLE: dict[Any, Any] = {
    "font.size": 9.5,
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "batcheval",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": RULE,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.labelcolor": MUTED,
    "axes.formatter.useoffset": False,
    "figure.titlesize": 10.5,
    "figure.titleweight": "bold",
    "grid.color": RULE,
    "grid.linewidth": 0.5,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "lines.linewidth": 1.6,
    "text.color": INK,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "ytick.labelcolor": INK,
    "xtick.labelcolor": INK,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
}


@contextmanager
def styled() -> Iterator[None]:
    with style.context("default"), rc_context(_STYLE), warnings.catch_warnings():
        # The browser draws the text, in its own fonts.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        yield


def short(value: object, width: int = 22) -> str:
    return clipped(cell(value), width)


def canvas(title: str, height: float = 3.2, x: str = "", y: str = "") -> tuple[Figure, Axes]:
    figure = Figure((_WIDTH, height), layout="constrained")
    figure.suptitle(title, x=0.01, ha="left")
    axes = figure.add_subplot()
    axes.set(xlabel=x, ylabel=y)
    return figure, axes


def legend(figure: Figure, entries: list[tuple[Any, str]]) -> None:
    """Given outright, since Matplotlib would pass over a name that starts with an underscore."""
    columns = 3 if max(len(name) for _, name in entries) < 14 else 2
    figure.set_figheight(figure.get_figheight() + 0.2 * -(-len(entries) // columns))
    figure.legend(*zip(*entries, strict=True), loc="outside lower left", ncols=columns)


def svg(figure: Figure) -> str:
    text = io.StringIO()
    with styled():
        blank = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(text, format="svg", transparent=True, metadata=blank)
    return text.getvalue()[text.getvalue().index("<svg") :]

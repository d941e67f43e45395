"""The axes, colours, markers and file output that all figures share."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from parity.atomic import replace_file
from parity.data.arrays import FloatArray
from parity.errors import ParityError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

type AxesArray = NDArray[np.object_]
"""An array of matplotlib axes."""
type AxesCollection = Sequence[Axes] | AxesArray

BLUE, LIGHT_BLUE, RED, GOLD, DARK_GREY, GREY = "#2f6690", "#a9cbe3", "#c8402f", "#c98a12", "#22303c", "#7d8890"
# Text options that keep a name such as "cost in $" or "galton$child" from being parsed as mathtext or TeX.
LITERAL_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
IMAGE_FORMATS = ("png", "svg", "pdf", "jpg", "jpeg", "webp")
_MAX_VECTOR_POINTS = 5000  # more points are rasterised, so that an SVG or PDF file stays small


def prepare_axes_grid(
    existing_axes: AxesCollection | None, row_count: int, column_count: int, figure_size: tuple[float, float]
) -> AxesArray:
    """Return `existing_axes` unmodified as a flat array, or create styled axes on a new figure if it is None."""
    try:
        from matplotlib import pyplot
        from matplotlib.axes import Axes
    except ImportError:
        raise ParityError("plots need matplotlib, in the `plot` extra: pip install 'lm-parity[plot]'") from None
    if existing_axes is not None:
        axes: AxesArray = np.asarray(existing_axes, dtype=object).ravel()
        axes_count = row_count * column_count
        if len(axes) != axes_count or not all(isinstance(ax, Axes) for ax in axes):
            raise ParityError(f"this plot needs {axes_count} matplotlib Axes to draw on, but got {existing_axes!r}")
        return axes
    _, grid = pyplot.subplots(row_count, column_count, figsize=figure_size, layout="constrained", squeeze=False)
    axes = grid.ravel()
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
        ax.spines[["left", "bottom"]].set_color(GREY)
        ax.tick_params(color=GREY, labelcolor=DARK_GREY, labelsize=9)
        ax.grid(color="#e9edf0", linewidth=0.8)
        ax.set_axisbelow(True)
    return axes


def prepare_axes(
    ax: Axes | None, x_label: str, y_label: str, title: str = "", figure_size: tuple[float, float] = (6.4, 4.6)
) -> Axes:
    """Label and return `ax`, or the axes of a new figure if it is None."""
    labelled_ax: Axes = prepare_axes_grid(None if ax is None else [ax], 1, 1, figure_size)[0]
    labelled_ax.set_xlabel(x_label, **LITERAL_TEXT)
    labelled_ax.set_ylabel(y_label, **LITERAL_TEXT)
    if title:
        labelled_ax.set_title(title, fontsize=11, **LITERAL_TEXT)
    return labelled_ax


def draw_points(ax: Axes, x: FloatArray, y: FloatArray) -> None:
    """Draw one marker for each row. The size and opacity of the markers decrease with their number."""
    log_count = np.log10(max(len(x), 1))
    size = float(np.interp(log_count, [1.5, 3, 5], [6, 4.5, 2.4]))
    alpha = float(np.interp(log_count, [1.5, 3, 5], [0.8, 0.45, 0.35]))
    rasterized = len(x) > _MAX_VECTOR_POINTS
    ax.plot(x, y, "o", color=BLUE, markersize=size, markeredgewidth=0, alpha=alpha, rasterized=rasterized)


def draw_legend(ax: Axes, slope: float) -> None:
    """Draw the legend in a corner that a line with `slope` does not cross."""
    # matplotlib's loc="best" is slow on many points.
    ax.legend(loc="upper left" if slope >= 0 else "upper right", fontsize=9, framealpha=0.85, edgecolor="none")


def save(figure: Figure | Axes | AxesCollection, path: str | Path) -> None:
    """Write a figure to an image file. If writing fails, an existing file is left unchanged.

    Parameters
    ----------
    figure : Figure, Axes or sequence of Axes
        The figure, or axes that belong to it.
    path : str or Path
        The output file. Its suffix selects the format: png, svg, pdf, jpg, jpeg or webp.

    Raises
    ------
    ParityError
        If the suffix is unknown, `figure` has another type, or the file cannot be written.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from parity import plots
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     path = pathlib.Path(directory, "scatter.pdf")
    ...     plots.save(plots.scatter([1, 2, 4], [3, 1, 4]), path)
    ...     path.read_bytes()[:4]
    b'%PDF'
    """
    path = Path(path)
    image_format = path.suffix.lower().removeprefix(".")
    if image_format not in IMAGE_FORMATS:
        suffixes = ", ".join(f".{name}" for name in IMAGE_FORMATS)
        raise ParityError(f"cannot tell the picture format of {path}: end its name in one of {suffixes}")
    artist: Any = next(iter(np.asarray(figure, dtype=object).flat), None)
    if not hasattr(artist, "figure"):
        raise ParityError(f"save needs a matplotlib figure or its axes, not {type(figure).__name__}")
    root_figure = artist.figure.figure  # `artist.figure` may be a subfigure
    buffer = io.BytesIO()
    root_figure.savefig(buffer, format=image_format, dpi=150)
    replace_file(path, buffer.getvalue())

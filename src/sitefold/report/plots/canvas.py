"""The look of every figure, its layout in inches, and its export.

Layout is by arithmetic and ticks are fixed, as Matplotlib's automatic layout would take most of a small run.
"""

import io
import re
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator, NullLocator
from rich.cells import cell_len, set_cell_size

from sitefold.report.wording import MINUS, printable

WIDTH = 7.2  # two columns of a journal
INK, SOFT, FAINT = "#1c2430", "#566170", "#b4bcc6"
# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
BLUE, RED, GREEN, AMBER, PINK, SKY = "#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9"
IDEAL: dict[str, Any] = {"color": SOFT, "linewidth": 0.6, "linestyle": (0, (3, 2))}
MOST_VECTORS = 600  # more points than this are drawn as an image, which keeps files small
_COLOURS = BLUE, RED, GREEN, PINK, AMBER, SKY, INK
_DASHES = "-", (0, (4, 1.5)), (0, (1.2, 1.2)), (0, (5, 1.2, 1.2, 1.2))
_INCHES_A_LETTER = 0.062
_FIRST_CJK = "\u2e80"
_CJK_FONTS = (
    *(
        "Noto Sans CJK JP",
        "Noto Sans JP",
        "Source Han Sans",
        "Hiragino Sans",
        "Yu Gothic",
        "Meiryo",
        "MS Gothic",
    ),
    *("IPAexGothic", "IPAGothic", "TakaoGothic", "VL Gothic", "Arial Unicode MS", "Microsoft YaHei"),
    *("PingFang SC", "WenQuanYi Zen Hei", "Malgun Gothic", "Apple SD Gothic Neo", "Droid Sans Fallback"),
)
_STYLE = {
    "font.size": 7.5,
    "text.parse_math": False,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": SOFT,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 7.5,
    "axes.titleweight": "bold",
    "axes.titley": 1.0,
    "lines.linewidth": 1.3,
    "legend.frameon": False,
    "legend.fontsize": 7.2,
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "savefig.dpi": 300,
    **{
        f"{axis}tick.{name}": value
        for axis in "xy"
        for name, value in {"color": SOFT, "labelcolor": INK, "major.size": 2.5, "major.width": 0.6}.items()
    },
}
_UNDATED: dict[str, dict[str, Any]] = {
    "svg": dict.fromkeys(("Creator", "Date", "Format", "Type")),
    "pdf": {"CreationDate": None},
    "png": {},
}

# Matplotlib's settings are global, so threads take turns.
_TURN = threading.RLock()


class Plot(Figure):
    """A figure that shows itself in a notebook without pyplot."""

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return as_bytes(self, "png", dpi=200), {"width": round(100 * self.get_figwidth())}


@cache
def _settings() -> dict[Any, Any]:
    installed = {font.name for font in fontManager.ttflist}
    fonts = ["DejaVu Sans", *(name for name in _CJK_FONTS if name in installed)]
    defaults = {key: value for key, value in matplotlib.rcParamsDefault.items() if "backend" not in key}
    return defaults | _STYLE | {"font.family": fonts}


@contextmanager
def styled(salt: str = "") -> Iterator[None]:
    """Our style in place of the user's, for as long as figures are drawn or saved."""
    with _TURN, matplotlib.rc_context(_settings() | {"svg.hashsalt": salt}):
        yield


def panels(
    columns: int,
    height: float,
    *,
    rows: int = 1,
    left: float = 0.55,
    right: float = 0.12,
    top: float = 0.28,
    bottom: float = 0.45,
    gap: float = 0.65,
    row_gap: float = 0.35,
) -> tuple[Figure, list[Axes]]:
    """A grid of axes, each `height` inches high, row by row."""
    total = top + rows * height + (rows - 1) * row_gap + bottom
    width = (WIDTH - left - right - gap * (columns - 1)) / columns
    figure = Plot(figsize=(WIDTH, total))
    corners = [
        (left + column * (width + gap), bottom + row * (height + row_gap))
        for row in reversed(range(rows))
        for column in range(columns)
    ]
    return figure, [
        figure.add_axes((x / WIDTH, y / total, width / WIDTH, height / total)) for x, y in corners
    ]


def scale(
    axes: Axes,
    which: str,
    low: float,
    high: float,
    label: str = "",
    *,
    log: bool = False,
    percent: bool = False,
    most: int = 5,
    numbered: bool = True,
) -> None:
    """Set the limits, a few round ticks and the label of the "x" or "y" axis."""
    axis = axes.xaxis if which == "x" else axes.yaxis
    if not np.isfinite([low, high]).all():
        low = high = float(log)
    if not high > low:
        low, high = (low / 2, low * 2) if log else (low - 0.5, low + 0.5)
    if log:
        axes.set(**{f"{which}scale": "log"})
        axis.set_minor_locator(NullLocator())
    ticks = _ticks(low, high, log, most)
    texts = _tick_texts(ticks, percent, even=not log)
    axis.set_ticks(ticks, [text * numbered for text in texts])
    (axes.set_xlim if which == "x" else axes.set_ylim)(low, high)
    # A fixed place spares measuring every tick label.
    box, dpi = axes.bbox, axes.figure.dpi
    if which == "x":
        axis.set_label_coords(0.5, -0.25 * dpi / box.height)
    else:
        axis.set_label_coords(-min((0.12 + inches(texts)) * dpi, box.x0 - 0.13 * dpi) / box.width, 0.5)
    axis.set_label_text(label)


def _tick_texts(ticks: list[float], percent: bool, even: bool) -> list[str]:
    """Evenly spaced ticks share their number of decimals, and large ones are in thousands or millions."""
    largest = max(map(abs, ticks), default=0) if even else 0
    unit, sign = (
        (0.01, "%")
        if percent
        else (1e6, "M")
        if largest >= 1e6
        else (1e3, "k")
        if largest >= 1e4
        else (1, "")
    )
    texts = [f"{tick / unit:z,.8g}" for tick in ticks]
    if even and not any("e" in text for text in texts):
        places = max((len(text.partition(".")[2]) for text in texts), default=0)
        texts = [f"{tick / unit:z,.{places}f}" for tick in ticks]
    return [
        text.replace("-", MINUS) + sign if percent or tick or not sign else "0"
        for tick, text in zip(ticks, texts, strict=True)
    ]


def _ticks(low: float, high: float, log: bool, most: int) -> list[float]:
    slack = 1e-9 * (high - low)
    if log and high / low > 4:
        powers = 10.0 ** np.arange(np.floor(np.log10(low)), np.log10(high) + 1)
        for steps in ((1, 2, 5), (1, 3), (1,)):
            ticks = [tick for tick in np.outer(powers, steps).ravel().tolist() if low <= tick <= high + slack]
            if len(ticks) <= most + 1:
                break
        return ticks[:: len(ticks) // (most + 2) + 1]
    found = MaxNLocator(most + 1, steps=[1, 2, 5, 10]).tick_values(low, high)
    return [float(tick) for tick in found if low - slack <= tick <= high + slack]


def padded(values: Any, share: float = 0.05) -> tuple[float, float]:
    """Limits that hold all the finite values with a margin."""
    finite = np.asarray(values, float)
    finite = finite[np.isfinite(finite)]
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 1.0)
    return low - share * (high - low), high + share * (high - low)


def shortened(name: object, most: int = 28) -> str:
    """Long names lose their middle, as they often differ only at the end."""
    text = printable(name)
    if cell_len(text) <= most:
        return text
    tail = min(8, most // 3)
    start, end = set_cell_size(text, most - tail - 1).rstrip(), set_cell_size(text[::-1], tail).rstrip()[::-1]
    return f"{start}\N{HORIZONTAL ELLIPSIS}{end}"


def inches(texts: Sequence[str]) -> float:
    """About the width of the longest text."""
    return _INCHES_A_LETTER * max(
        (cell_len(text) + 0.2 * sum(map(str.isupper, text)) + 0.6 * text.count("%") for text in texts),
        default=0,
    )


def line_style(index: int) -> dict[str, Any]:
    """Lines differ in dash as well as in colour, so that they can be told apart in grey."""
    return {"color": _COLOURS[index % len(_COLOURS)], "linestyle": _DASHES[index % len(_DASHES)]}


def legend(owner: Axes | Figure, entries: Sequence[tuple[Any, str]], **place: Any) -> None:
    """Handles and labels are given outright, so a label that starts with an underscore is kept."""
    handles, labels = zip(*entries, strict=True)
    owner.legend(handles, [shortened(label, 44) for label in labels], handlelength=1.8, **place)


def legend_below(axes: Axes, entries: Sequence[tuple[Any, str]], columns: int) -> None:
    """Under the axis label, where no curve can run through it."""
    anchor = (0, -0.42 * axes.figure.dpi / axes.bbox.height)
    legend(
        axes,
        entries,
        loc="upper left",
        bbox_to_anchor=anchor,
        ncols=columns,
        borderaxespad=0,
        borderpad=0,
        columnspacing=1.2,
    )


def reworded(figure: Figure, spoken: Callable[[str], str]) -> Figure:
    """With its titles, axis labels and legends in the user's words."""
    for axes in figure.axes:
        legend = axes.get_legend()
        for text in (axes.xaxis.label, axes.yaxis.label, *(legend.texts if legend else ()), *axes.texts):
            text.set_text(spoken(text.get_text()))
        for side in ("left", "center"):
            if (title := axes.get_title(side)) != spoken(title):
                axes.set_title(spoken(title), loc=side)
    return figure


def as_bytes(figure: Figure, format: str, *, dpi: float = 300, salt: str = "") -> bytes:
    """The same figure always gives the same bytes."""
    content = io.BytesIO()
    with styled(salt):
        if format == "pdf" and any(
            max(text.get_text(), default="") >= _FIRST_CJK for text in figure.findobj(Text)
        ):
            # Matplotlib embeds most CJK fonts under the wrong type, which some viewers refuse. Outlines are safe.
            matplotlib.rcParams["pdf.fonttype"] = 3
        figure.savefig(content, format=format, dpi=dpi, metadata=_UNDATED[format])
    return content.getvalue()


def inline_svg(figure: Figure, name: str) -> str:
    """The figure as an element of a page, which supplies the fonts. `name` keeps its ids apart from others'."""
    with _TURN, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        svg = as_bytes(figure, "svg", dpi=200, salt=name).decode()
    svg = re.sub(r"(?s)<defs>\s*<style.*?</defs>", "", svg[svg.index("<svg") :], count=1)
    return re.sub(r"\s*(<[^>]*>)", lambda found: _lean(found[1]), svg)


def _lean(tag: str) -> str:
    """Without namespaces, fonts, the ids that every figure shares, and digits that no eye could see."""
    tag = re.sub(r' xmlns(:xlink)?="[^"]*"| id="[\w.]+_\d+"|font-family:[^;"]*;? ?', "", tag)
    return " ".join((tag if tag.startswith("<image") else re.sub(r"(\.\d\d)\d+", r"\1", tag)).split())

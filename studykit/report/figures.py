"""A venue's sizes and type, and figure files whose bytes repeat."""

import io
from collections.abc import Callable
from typing import Any

import matplotlib as mpl
from cycler import cycler
from matplotlib.figure import Figure
from matplotlib.mathtext import MathTextParser
from matplotlib.text import Text
from tueplots import figsizes, fontsizes

from studykit.errors import InputError

Sizes = Callable[..., dict[str, Any]]
# For each venue: one column, the full width of the text, and its type sizes.
VENUES: dict[str, tuple[Sizes, Sizes, Sizes]] = {
    "neurips": (figsizes.neurips2024, figsizes.neurips2024, fontsizes.neurips2024),
    "iclr": (figsizes.iclr2024, figsizes.iclr2024, fontsizes.iclr2024),
    "icml": (figsizes.icml2024_half, figsizes.icml2024_full, fontsizes.icml2024),
    "aistats": (figsizes.aistats2025_half, figsizes.aistats2025_full, fontsizes.aistats2025),
    "jmlr": (figsizes.jmlr2001, figsizes.jmlr2001, fontsizes.jmlr2001),
    "tmlr": (figsizes.tmlr2023, figsizes.tmlr2023, fontsizes.tmlr2023),
}
# Okabe and Ito's palette, its faint yellow left out, then three of Paul Tol's muted colours.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
COLOURS += ["#882255", "#999933", "#332288"]
HEIGHT = 2.3  # inches, for one row of panels
METADATA: dict[str, dict[str, None]] = {
    "pdf": {"CreationDate": None, "Creator": None, "Producer": None},
    "png": {"Software": None},
}


def venue_width(venue: str, wide: bool) -> float:
    return VENUES[venue][1 if wide else 0]()["figure.figsize"][0]


def use_style(venue: str) -> None:
    style: Any = VENUES[venue][2]() | {
        "figure.figsize": (venue_width(venue, False), HEIGHT),
        "figure.constrained_layout.use": True,
        "font.family": "DejaVu Sans",  # ships with matplotlib, so it is the same everywhere
        "pdf.fonttype": 42,  # venues' checkers reject Type 3
        "savefig.bbox": "standard",  # "tight" would change the width
        "axes.prop_cycle": cycler(color=COLOURS),
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.linewidth": 0.6,
        "legend.frameon": False,
        "lines.linewidth": 1.4,
        "lines.markersize": 3.5,
    }
    mpl.rcParams.update(style)


def render(figure: Figure, width: float) -> dict[str, bytes]:
    """The figure at `width` inches, with its height as it is, by file suffix."""
    if not isinstance(figure, Figure):
        raise InputError(f"Expected a matplotlib Figure, not {type(figure).__name__}.")
    figure.set_size_inches(width, figure.get_figheight())
    for text in figure.findobj(Text):
        _keep_as_text_unless_math(text)
    if layout := figure.get_layout_engine():  # once, or each format would repeat it
        layout.execute(figure)
        with mpl.rc_context({"figure.constrained_layout.use": False, "figure.autolayout": False}):
            figure.set_layout_engine(None)
    files = {}
    for suffix, metadata in METADATA.items():
        buffer = io.BytesIO()
        figure.savefig(buffer, format=suffix, dpi=200, metadata=metadata, facecolor="white")
        files[suffix] = buffer.getvalue()
    return files


def _keep_as_text_unless_math(text: Text) -> None:
    if text.get_text().count("$") > 1:
        try:
            MathTextParser("path").parse(text.get_text())
        except ValueError:
            text.set_parse_math(False)

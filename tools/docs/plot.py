"""docs/benchmarks.svg: each kernel's speed beside its peers', from `manygpu bench --json`."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from manygpu.errors import BadInputError

_COLOURS = ("#0072b2", "#e69f00", "#999999", "#56b4e9")  # told apart with any colour vision
_LABELS = {"bnb": "bitsandbytes", "cuBLAS": "bfloat16 cuBLAS", "_int_mm": "torch._int_mm"}
# The same figures give the same bytes, and text stays text.
_SVG_SETTINGS: Any = {"svg.hashsalt": "manygpu", "svg.fonttype": "none", "font.size": 9}


@dataclass(frozen=True)
class Panel:
    title: str
    table: str
    peers: tuple[str, ...]  # the first is the baseline
    cases: dict[str, str]  # label: the case's name in the results


_PANELS = (
    Panel(
        "Cross-entropy with gradient, rows x vocabulary",
        "cross-entropy with gradient, by events",
        ("eager", "torch.compile", "Liger"),
        {
            shape: f"{shape} bfloat16"
            for shape in ("8192 x 32000", "8192 x 50257", "8192 x 128256", "4096 x 262144")
        },
    ),
    Panel(
        "4-bit linear, 14336 x 4096, NF4",
        "4-bit linear",
        ("bnb", "cuBLAS"),
        {f"M={rows}": f"14336 x 4096, M={rows}" for rows in (1, 4, 16, 64, 512)},
    ),
    Panel(
        "int8 product, M = N = K",
        "int8 product, M x N x K",
        ("_int_mm", "best cuBLASLt"),
        {str(size): f"{size} x {size} x {size}" for size in (512, 2048, 4096, 8192)},
    ),
)


def draw(results: Path, picture: Path) -> None:
    try:
        rows = json.loads(results.read_bytes())["results"]
        figures = {(row["table"], row["case"]): row["figures"] for row in rows}
        with rc_context(_SVG_SETTINGS):
            figure = Figure(figsize=(8, 7), layout="constrained")
            for number, panel in enumerate(_PANELS, 1):
                _draw_panel(figure.add_subplot(len(_PANELS), 1, number), panel, figures)
            figure.savefig(picture, metadata={"Date": None, "Creator": None})
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise BadInputError(
            f"cannot plot {results} ({error!r}); "
            "pass the output of `manygpu bench --json` on a GPU, with every peer installed"
        ) from None


def _draw_panel(axes: Axes, panel: Panel, figures: dict[tuple[str, str], dict[str, float]]) -> None:
    cases = [figures[panel.table, case] for case in panel.cases.values()]
    contenders = ("manygpu", *panel.peers)
    width = 0.8 / len(contenders)
    for number, name in enumerate(contenders):
        speeds = [case[f"{panel.peers[0]} us"] / case[f"{name} us"] for case in cases]
        places = [index - 0.4 + (number + 0.5) * width for index in range(len(cases))]
        label = _LABELS.get(name, name)
        bars = axes.bar(places, speeds, width, label=label, color=_COLOURS[number])
        axes.bar_label(bars, fmt="%.1f", fontsize=8)
    axes.set_xticks(range(len(cases)), list(panel.cases))
    axes.set_title(panel.title, loc="left")
    axes.set_ylabel(f"speed, {_LABELS.get(panel.peers[0], panel.peers[0])} = 1")
    axes.margins(y=0.15)
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    axes.spines[["top", "right"]].set_visible(False)

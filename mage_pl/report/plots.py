"""The report's plots. No label is read as mathematics."""

import io
import math
import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import MaxNLocator

from mage_pl.files.printing import printable
from mage_pl.report.curves import plot_band
from mage_pl.report.runs import Arm, Entry, Figure, rewards

COLOURS = ("#1f6feb", "#d9730d", "#1a8754", "#c2366b", "#7b4fd0", "#0e8f9e", "#8a6d1a", "#59636e")
_INK, _FAINT = "#1f2328", "#d8dee4"
_LINES = {
    "episodes": ("With memory", COLOURS[0], "o", "-"),
    "no_memory": ("No memory", "#6e7781", "s", "--"),
    "blanked": ("Empty notes (an earlier control)", COLOURS[4], "x", ":"),
    "swapped": ("Memory swapped", COLOURS[1], "^", "--"),
}
_CEILINGS = {
    "best": ("Ceiling in the last episode", COLOURS[2]),
    "no_memory": ("Best with no memory", _INK),
}
_STYLE: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "mage",
    "font.size": 10,
    "axes.titlesize": 10.5,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8c959f",
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "grid.color": _FAINT,
    "grid.linewidth": 0.6,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}
HEALTH = {
    "Entropy": "update/entropy",
    "KL from the start": "update/kl",
    "Share of replies invalid": "replies/invalid",
    "Tokens in a reply": "replies/tokens",
}
_ACROSS = 3
_MAX_LABEL = 36


def render(draw: Callable[[], Canvas], form: str) -> bytes:
    """A plot as `svg` or `png`."""
    blank = dict.fromkeys(("Date", "Creator", "Format", "Type")) if form == "svg" else None
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a browser has more fonts
        draw().savefig(out := io.BytesIO(), format=form, dpi=160, metadata=blank)
    return out.getvalue()


def inline(draw: Callable[[], Canvas]) -> str:
    """A plot as an element of HTML, which needs no prologue and no namespaces."""
    svg = render(draw, "svg").decode()
    opening, _, rest = svg[svg.index("<svg") :].partition(">")
    return re.sub(r' xmlns(:\w+)?="[^"]*"', "", opening) + f">{rest}"


def by_episode(arms: Sequence[Arm], panel: str) -> Canvas:
    """Reward by episode, with controls and ceilings: one plot for each arm that has the panel."""
    arms = [arm for arm in arms if arm.entries(panel)]
    across, down = min(len(arms), _ACROSS), math.ceil(len(arms) / _ACROSS)
    canvas = Canvas(figsize=(7.4 if across == 1 else 10.4, 0.6 + 2.9 * down))
    grid = canvas.subplots(down, across, sharey=len({arm.env for arm in arms}) == 1, squeeze=False)
    legend: dict[str, Any] = {}
    for axes, arm in zip(grid.flat, arms, strict=False):
        entries = arm.entries(panel)
        legend |= _rewards(axes, entries)
        runs = f" ({len(entries)} seeds)" if len(entries) > 1 else ""
        axes.set(title=_label(arm.name) + runs, xlabel="Episode")
    for axes in grid.flat[len(arms) :]:
        axes.set_visible(False)
    for axes in grid[:, 0]:
        axes.set_ylabel("Reward")
    place: Any = "outside lower center" if across > 1 else "outside right center"
    canvas.legend(
        legend.values(), legend, loc=place, ncols=min(len(legend), 5) if across > 1 else 1
    )
    return canvas


def learning(arms: Sequence[Arm]) -> Canvas:
    tags = {
        "Validation, last episode": ["val_reward/last_episode"] * len(arms),
        "Training, first episode": ["reward/episode_1"] * len(arms),
        "Training, last episode": list(map(_last_training_tag, arms)),
    }
    return _by_step(arms, tags, "Reward")


def health(arms: Sequence[Arm]) -> Canvas:
    return _by_step(arms, {title: [tag] * len(arms) for title, tag in HEALTH.items()})


def has_curves(arms: Sequence[Arm], *tags: str) -> bool:
    return any(arm.curves(tag) for arm in arms for tag in tags)


def _by_step(arms: Sequence[Arm], tags: dict[str, list[str]], unit: str = "") -> Canvas:
    """A plot for each title, of each arm's own tag. With a `unit` they share a scale."""
    plots = {title: list(map(Arm.curves, arms, own)) for title, own in tags.items()}
    plots = {title: curves for title, curves in plots.items() if any(curves)}
    canvas = Canvas(figsize=(10.4, 3.2 + 0.22 * math.ceil(len(arms) / _ACROSS)))
    (row,) = canvas.subplots(1, len(plots), sharex=True, sharey=bool(unit), squeeze=False)
    lines = {}
    for axes, (title, by_arm) in zip(row, plots.items(), strict=True):
        for number, (arm, curves) in enumerate(zip(arms, by_arm, strict=True)):
            if curves:
                dashes = ("-", "--", ":")[number // len(COLOURS) % 3]
                lines[arm.name] = plot_band(axes, curves, color=colour(number), linestyle=dashes)
        axes.set(title=title, xlabel="Step")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    row[0].set_ylabel(unit)
    # A leading space, or a name that starts with _ would be left out.
    names = [f" {_label(name)}" for name in lines]
    canvas.legend(lines.values(), names, loc="outside lower center", ncols=_ACROSS)
    return canvas


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def _rewards(axes: Any, entries: Sequence[Entry]) -> dict[str, Any]:
    drawn = {}
    for rows, (label, ink, marker, dashes) in _LINES.items():
        if figures := rewards(entries, rows):
            numbers, main = range(1, len(figures) + 1), rows == "episodes"
            style = {"color": ink, "marker": marker, "linestyle": dashes, "zorder": 3 + main}
            means = [figure.mean for figure in figures]
            (drawn[label],) = axes.plot(numbers, means, linewidth=1.3 + main, markersize=5, **style)
            low, high = [f.low for f in figures], [f.high for f in figures]
            if len(figures) == 1:
                axes.vlines(numbers, low, high, color=ink)
            axes.fill_between(numbers, low, high, color=ink, alpha=0.15, linewidth=0)
    for key, (label, ink) in _CEILINGS.items():
        if level := Figure.of(entries, "ceilings", key):
            drawn[label] = axes.axhline(level.mean, color=ink, linestyle=":", linewidth=1.4)
    axes.set_xlim(0.75, len(rewards(entries)) + 0.25)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.margins(y=0.08)
    return drawn


def _last_training_tag(arm: Arm) -> str:
    """The last episode that the config plans; `total_turns` may fit in more."""
    planned = arm.runs[0].setting("model.rollout.episodes") or math.inf
    number = 1
    while number < planned and arm.curves(f"reward/episode_{number + 1}"):
        number += 1
    return f"reward/episode_{number}"


def _label(text: str) -> str:
    text = printable(" ".join(text.split()))
    return text if len(text) <= _MAX_LABEL else f"\u2026{text[1 - _MAX_LABEL :]}"

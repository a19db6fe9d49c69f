"""A finished sweep's table and curves."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from matplotlib.figure import Figure

from mage_pl.config.sweep import Sweep, run_folder
from mage_pl.core.errors import ConfigError
from mage_pl.evaluation import intervals
from mage_pl.files import atomic
from mage_pl.files.printing import printable
from mage_pl.report import plots
from mage_pl.report.curves import Curve, plot_band
from mage_pl.report.runs import Run

_MAX_SEEDS_IN_ROWS = 3
_COLUMNS = {
    "Last episode": "in_domain.episodes.-1.reward",
    "Gain over the first": "in_domain.gain_over_first",
    "Gain over no memory": "in_domain.gain_over_no_memory.-1",
    "Adapted": "in_domain.adapted",
}
_Arms = dict[str, list[Run]]


def write(sweep: Sweep, root: Path) -> str:
    """Write `table.md` and `curves.png`, and give the table."""
    arms = {arm: [Run(run_folder(root, arm, seed)) for seed in sweep.seeds] for arm in sweep.arms}
    runs = [run for own in arms.values() for run in own]
    for path in (p for p in sweep.columns.values() if all(_value(r, p) is ... for r in runs)):
        raise ConfigError(f"columns: no run's test.json has `{path}` below `panels`")
    if any(sweep.curve in run.curves for run in runs):
        with atomic.replacing(root / "curves.png") as file:
            file.write(plots.render(lambda: _curves(sweep, arms), "png"))
    elif sweep.curve != Sweep.curve or sweep.reach is not None:
        raise ConfigError(f"curve: no run has the TensorBoard tag `{sweep.curve}`")
    rows = (_by_seed if len(sweep.seeds) <= _MAX_SEEDS_IN_ROWS else _by_arm)(sweep, arms)
    lines = [f"| {' | '.join(cell.replace('|', '&#124;') for cell in row)} |" for row in rows]
    table = "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:], *_ratio(sweep, arms)])
    atomic.write_text(root / "table.md", printable(table) + "\n")
    return table


def _by_seed(sweep: Sweep, arms: _Arms) -> list[list[str]]:
    """Each run, with its own intervals over test tasks."""
    columns = sweep.columns or _COLUMNS
    rows = [["Arm", "Seed", *columns, *_reach_heading(sweep)]]
    for arm, runs in arms.items():
        for seed, run in zip(sweep.seeds, runs, strict=True):
            cells = [_written(_value(run, path)) for path in columns.values()]
            rows.append([arm, str(seed), *cells, *_reached(sweep, [run])])
    return rows


def _by_arm(sweep: Sweep, arms: _Arms) -> list[list[str]]:
    """Each arm, with intervals over seeds; and the first column of every seed."""
    columns = sweep.columns or _COLUMNS
    rows = [["Arm", *columns, *_reach_heading(sweep), f"{next(iter(columns))}, by seed"]]
    for arm, runs in arms.items():
        means = [[_mean(_value(run, path)) for run in runs] for path in columns.values()]
        seeds = " ".join("-" if value is None else f"{value:.2f}" for value in means[0])
        rows.append([arm, *map(_over_seeds, means), *_reached(sweep, runs), seeds])
    return rows


def _value(run: Run, path: str) -> Any:
    """`...` where the run has none."""
    value = run.results["panels"]
    try:
        for key in path.split("."):
            value = value[int(key)] if isinstance(value, list) else value[key]
    except (LookupError, TypeError, ValueError):
        return ...
    return value


def _mean(value: Any) -> float | None:
    value = value.get("mean") if isinstance(value, dict) else value
    return value if isinstance(value, int | float) else None


def _over_seeds(means: Sequence[float | None]) -> str:
    if not (known := [mean for mean in means if mean is not None]):
        return ""
    if isinstance(known[0], bool):
        return f"{sum(known)} of {len(known)}"
    return _written(intervals.student(known))


def _written(value: Any) -> str:
    if (mean := _mean(value)) is None:
        return ""
    if isinstance(mean, bool):
        return "yes" if mean else "no"
    low, high = (value["low"], value["high"]) if isinstance(value, dict) else (None, None)
    return f"{mean:.3f}" + ("" if low == high else f" ({low:.3f} to {high:.3f})")


def _reach_heading(sweep: Sweep) -> list[str]:
    return [] if sweep.reach is None else [f"Episodes to {sweep.reach:g}"]


def _reached(sweep: Sweep, runs: Sequence[Run]) -> list[str]:
    if sweep.reach is None:
        return []
    counts, arrived = zip(*(_episodes_to(sweep, run) for run in runs), strict=True)
    never = arrived.count(False)
    return [f"{fmean(counts):,.0f}" + (f" ({never} never)" if never else "")]


def _episodes_to(sweep: Sweep, run: Run) -> tuple[int, bool]:
    """And whether the curve got to `reach`. One that never does counts as its whole budget."""
    assert sweep.reach is not None
    each = run.setting("data.group_size") * run.setting("model.rollout.episodes")
    played: Curve = run.curves.get("groups/played", {})  # those that were dropped too
    curve = run.curves.get(sweep.curve, {})
    step = next((step for step, value in curve.items() if value >= sweep.reach), None)
    groups = sum(count for before, count in played.items() if step is None or before < step)
    return round(each * groups), step is not None


def _ratio(sweep: Sweep, arms: _Arms) -> list[str]:
    """Of two arms' episodes to `reach`, with a percentile bootstrap over their seeds."""
    if sweep.reach is None or len(arms) != 2 or len(sweep.seeds) <= _MAX_SEEDS_IN_ROWS:
        return []
    from scipy.stats import bootstrap

    old, new = ([_episodes_to(sweep, run)[0] for run in runs] for runs in arms.values())
    if not all(old):
        return []
    low, high = bootstrap(
        (new, old), lambda a, b, axis: a.mean(axis) / b.mean(axis), method="percentile", rng=0
    ).confidence_interval
    (first, second), share = arms, fmean(new) / fmean(old)
    return [
        "",
        f"`{second}` needs {share:.0%} ({low:.0%} to {high:.0%}) of the episodes of `{first}`.",
    ]


def _curves(sweep: Sweep, arms: _Arms) -> Figure:
    groups = sweep.plots or {"": list(arms)}
    figure = Figure(figsize=(2.6 + 3.2 * len(groups), 4))
    (row,) = figure.subplots(1, len(groups), sharey=True, squeeze=False)
    for axes, (title, names) in zip(row, groups.items(), strict=True):
        for number, arm in enumerate(names):
            curves = [run.curves.get(sweep.curve, {}) for run in arms[arm]]
            plot_band(axes, curves, color=plots.colour(number), label=f" {arm}")
        axes.set(title=title, xlabel="Step")
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.16), ncols=2)
    row[0].set_ylabel(sweep.curve)
    return figure

"""A finished study's table and curves."""

from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure

from mage_pl.evaluation import intervals
from mage_pl.report import plots
from mage_pl.report.curves import Curve, plot_band
from mage_pl.report.runs import Run
from studies.study import Study

_MAX_SEEDS_IN_ROWS = 3


def write(study: Study) -> str:
    arms = {arm: [Run(study.folder(arm, seed)) for seed in study.seeds] for arm in study.arms}
    (study.root / "curves.png").write_bytes(plots.render(lambda: _curves(study, arms), "png"))
    rows = (_by_seed if len(study.seeds) <= _MAX_SEEDS_IN_ROWS else _by_arm)(study, arms)
    lines = [f"| {' | '.join(row)} |" for row in rows]
    table = "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])
    (study.root / "table.md").write_text(table + "\n")
    return f"{study.root}\n\n{table}\n"


def _by_seed(study: Study, arms: dict[str, list[Run]]) -> list[list[str]]:
    """Each run, with its own intervals over test tasks."""
    rows = [["Arm", "Seed", *study.columns, *_reach_heading(study)]]
    for arm, runs in arms.items():
        for seed, run in zip(study.seeds, runs, strict=True):
            cells = [_written(_figure(run, path)) for path in study.columns.values()]
            rows.append([arm, str(seed), *cells, *_reached(study, [run])])
    return rows


def _by_arm(study: Study, arms: dict[str, list[Run]]) -> list[list[str]]:
    """Each arm, with intervals over seeds; and the first column of every seed."""
    rows = [
        ["Arm", *study.columns, *_reach_heading(study), f"{next(iter(study.columns))}, by seed"]
    ]
    for arm, runs in arms.items():
        columns = [[_figure(run, path)["mean"] for run in runs] for path in study.columns.values()]
        cells = [_written(intervals.student(column)) for column in columns]
        seeds = " ".join(f"{value:.2f}" for value in columns[0])
        rows.append([arm, *cells, *_reached(study, runs), seeds])
    return rows


def _figure(run: Run, path: str) -> Any:
    value = run.results["panels"]
    for key in path.split("."):
        value = value[int(key)] if isinstance(value, list) else value[key]
    return value if isinstance(value, dict) else {"mean": value, "low": value, "high": value}


def _written(figure: Any) -> str:
    mean, low, high = (f"{figure[key]:.3f}" for key in ("mean", "low", "high"))
    return mean if low == high else f"{mean} ({low} to {high})"


def _reach_heading(study: Study) -> list[str]:
    return [] if study.reach is None else [f"Episodes to {study.reach:g}"]


def _reached(study: Study, runs: Sequence[Run]) -> list[str]:
    """A run that never gets there counts as its whole budget."""
    if study.reach is None:
        return []
    curves = [by_episodes(run, study.curve) for run in runs]
    firsts = [next((n for n, value in c.items() if value >= study.reach), 0) for c in curves]
    mean = sum(first or max(c) for first, c in zip(firsts, curves, strict=True)) / len(runs)
    return [f"{mean:,.0f}" + (f" ({firsts.count(0)} never)" if 0 in firsts else "")]


def by_episodes(run: Run, tag: str) -> Curve:
    """A curve by the episodes played in training, those of dropped groups included."""
    each = run.tree["data"]["group_size"] * run.tree["model"]["rollout"]["episodes"]
    played = run.curves["groups/played"].items()
    return {
        round(each * sum(groups for before, groups in played if before < step)): value
        for step, value in run.curves[tag].items()
    }


def _curves(study: Study, arms: dict[str, list[Run]]) -> Figure:
    groups = study.plots or {"": list(arms)}
    figure = Figure(figsize=(2.6 + 3.2 * len(groups), 4))
    (row,) = figure.subplots(1, len(groups), sharey=True, squeeze=False)
    for axes, (title, names) in zip(row, groups.items(), strict=True):
        for number, arm in enumerate(names):
            curves = [run.curves[study.curve] for run in arms[arm]]
            plot_band(axes, curves, color=plots.colour(number), label=arm)
        axes.set(title=title, xlabel="Step")
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.16), ncols=2)
    row[0].set_ylabel(study.curve)
    return figure

"""Has a runner play a panel, and then its controls."""

from functools import partial
from typing import Any, get_args

from mage_pl.evaluation import evaluate, summary
from mage_pl.evaluation.evaluate import Control, Played
from mage_pl.rollout.runner import EXACT, Runner
from mage_pl.rollout.tasks import Panel


def play(runner: Runner, panel: Panel, control: Control | None = None) -> Played:
    work = partial(evaluate.play_panel, panel, runner.settings, runner.memory, control=control)
    return runner.trying(work, panel.settings)


def against_controls(runner: Runner, panel: Panel, played: Played) -> dict[str, Any]:
    """The panel's entry in `test.json`."""
    remembers = (panel.episodes or runner.settings.episodes) > 1
    controls = {
        name: play(runner, panel, name) if remembers else played for name in get_args(Control)
    }
    entry = summary.summarize(panel, runner.settings, played, controls)
    if panel.env.value(panel.env.seats[0]) is not None:
        work = partial(evaluate.exploitability, panel, runner.settings, runner.memory)
        entry["exploitability"] = runner.trying(work, EXACT)
    return entry

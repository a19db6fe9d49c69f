"""Has a runner play a panel, and then its controls."""

from functools import partial
from typing import Any

from mage_pl.evaluation import evaluate, mixing, summary
from mage_pl.evaluation.evaluate import Control, Played
from mage_pl.rollout.runner import EXACT, Runner
from mage_pl.rollout.tasks import Panel


def play(runner: Runner, panel: Panel, control: Control | None = None) -> Played:
    work = partial(evaluate.play_panel, panel, runner.settings, runner.memory, control=control)
    return runner.trying(work, panel.settings)


def against_controls(runner: Runner, panel: Panel, played: Played) -> dict[str, Any]:
    """The panel's entry in `test.json`."""
    remembers = (panel.episodes or runner.settings.episodes) > 1
    names: list[Control] = ["no_memory", "swapped"]
    if any(episode.truthful is not None for meta in played.metas for episode in meta.episodes):
        names.append("true_notes")
    controls: dict[str, Played] = {
        name: play(runner, panel, name) if remembers else played for name in names
    }
    entry = summary.summarize(panel, runner.settings, played, controls)
    if panel.env.value(panel.env.seats[0]) is not None:
        work = partial(evaluate.exploitability, panel, runner.settings, runner.memory)
        entry["exploitability"] = runner.trying(work, EXACT)
        draws = mixing.draws(panel.settings, runner.settings.action)

        def sampled() -> float | None:
            with runner.responder(1.0) as responder:
                return work(mixing.Mixing(responder, draws).play)

        entry["sampled_exploitability"] = runner.ranks.replayed(sampled) if draws else None
    return entry

"""The formats of rollouts and of `test.json`."""

import json
from collections.abc import Sequence
from typing import Any

from mage_pl.core.trajectory import Group, Turn
from mage_pl.files.migrations import VERSIONS


def rollouts(step: int, groups: Sequence[Group]) -> str:
    """One line of JSON for each meta-episode."""
    return "".join(
        json.dumps(
            {
                "version": VERSIONS["rollouts"],
                "step": step,
                "group": number,
                "opponent": meta.task.opponent_name,
                "seat": meta.task.seat,
                "environment": meta.task.part,
                "index": meta.task.index,
                "hint": meta.task.hint,
                "successes": [episode.success for episode in meta.episodes],
                "turns": [_turn(turn) for turn in meta.turns],
            }
        )
        + "\n"
        for number, group in enumerate(groups)
        for meta in group.members
    )


def results(step: int, panels: dict[str, Any]) -> str:
    return (
        json.dumps({"version": VERSIONS["results"], "step": step, "panels": panels}, indent=2)
        + "\n"
    )


def _turn(turn: Turn) -> dict[str, Any]:
    return {
        "episode": turn.episode,
        "kind": turn.kind,
        "prompt": turn.reply.prompt,
        "response": turn.reply.text,
        "anchor": turn.anchor,
        "reward": turn.reward,
        "penalty": turn.penalty,
        "score": turn.score,
        "return": turn.return_,
        "advantage": turn.advantage,
        "invalid": turn.invalid,
        "cut": turn.reply.cut,
        "memos_dropped": turn.reply.memos_dropped,
    }

"""The formats of rollouts and of `test.json`: strict JSON, whose texts UTF-8 can hold."""

import json
import math
from collections.abc import Sequence
from typing import Any

from mage_pl.core.trajectory import Episode, Group, Turn
from mage_pl.files.migrations import VERSIONS


def rollouts(step: int, groups: Sequence[Group]) -> str:
    """One line of JSON for each meta-episode."""
    return "".join(
        _dumps(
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
                "metrics": [known_metrics(episode) for episode in meta.episodes],
                "turns": [_turn(turn) for turn in meta.turns],
            }
        )
        for number, group in enumerate(groups)
        for meta in group.members
    )


def results(step: int, panels: dict[str, Any]) -> str:
    return _dumps({"version": VERSIONS["results"], "step": step, "panels": panels}, indent=2)


def known_metrics(episode: Episode) -> dict[str, float]:
    """NaN says that an episode has no such figure."""
    numbers = {str(k): float(v) for k, v in episode.metrics.items() if hasattr(v, "__float__")}
    return {name: value for name, value in numbers.items() if math.isfinite(value)}


def _dumps(record: dict[str, Any], indent: int | None = None) -> str:
    return json.dumps(_strict(record), indent=indent, allow_nan=False) + "\n"


def _strict(value: Any) -> Any:
    """With null for NaN and infinity, and U+FFFD for half of a character."""
    if isinstance(value, dict):
        return {_strict(key): _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    if isinstance(value, str) and not value.isascii():
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return None if isinstance(value, float) and not math.isfinite(value) else value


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
    } | ({} if turn.reply.version is None else {"weights_version": turn.reply.version})

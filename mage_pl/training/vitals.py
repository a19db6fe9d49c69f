"""Warns of a run that learns nothing, with the likely cause."""

import logging
from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from mage_pl.algorithm.orchestrator import Experience
from mage_pl.core.settings import RolloutSettings
from mage_pl.core.trajectory import Group, Kind, Turn
from mage_pl.files.printing import printable
from mage_pl.rollout import replies

log = logging.getLogger(__name__)
PATIENCE = 4  # steps in a row. Each later warning of the same kind waits four times as long.
_SHOWN = 300  # characters of a reply
_SECTIONS = {"act": "model.rollout.action", "reflect": "model.rollout.reflection"}
_Symptom = tuple[str, Turn]  # a cause, and a turn that shows it


class Vitals:
    """Counts the steps in a row that showed each symptom."""

    def __init__(self, settings: RolloutSettings) -> None:
        self._settings = settings
        self._streaks: Counter[str] = Counter()
        self._warnings: Counter[str] = Counter()

    def note(self, step: int, experience: Experience) -> None:
        symptoms = self._symptoms(experience)
        self._streaks = Counter({name: self._streaks[name] + 1 for name in symptoms})
        for name, (cause, turn) in symptoms.items():
            if self._streaks[name] >= PATIENCE * 4 ** self._warnings[name]:
                self._warnings[name] += 1
                text = turn.reply.text
                shown = (
                    text
                    if len(text) <= _SHOWN
                    else f"{text[: _SHOWN // 2]}...{text[-_SHOWN // 2 :]}"
                )
                log.warning(
                    "Warning, step %d: for %d steps in a row %s. Likely cause: %s. One reply: %s",
                    *(step + 1, self._streaks[name], name, cause, printable(repr(shown))),
                )

    def _symptoms(self, experience: Experience) -> dict[str, _Symptom]:
        groups = [group for group in experience.played if group.members]
        turns = [turn for group in groups for meta in group.members for turn in meta.turns]
        acts, notes = ([t for t in turns if t.kind == kind] for kind in _SECTIONS)
        if not acts:
            return {}
        if all(turn.invalid for turn in acts):
            return {"every move was invalid, so no play is learned": self._invalid("act", acts)}
        found = {}
        if notes and all(turn.invalid for turn in notes):
            found["every reflection was invalid, so memory is empty"] = self._invalid(
                "reflect", notes
            )
        if not any(group.has_signal for group in groups):
            name = "no group had a signal: its members earned the same, so there is little to learn"
            found[name] = _why_alike(groups), acts[0]
        elif experience.kept and not any(turn.advantage for turn in turns):
            cause = "`model.objective` or `model.normalizer` ignores the rewards that differ"
            found["every advantage was 0, so nothing is learned"] = cause, acts[0]
        return found

    def _invalid(self, kind: Kind, turns: Sequence[Turn]) -> _Symptom:
        key = _SECTIONS[kind]
        form = self._settings.action if kind == "act" else self._settings.reflection
        teach = f"use a model that follows instructions, a warm start, or `{key}.format: choice`"
        cut = [turn for turn in turns if turn.reply.cut]
        if 2 * len(cut) > len(turns):
            cause = f"replies are cut at {form.max_tokens} tokens; raise `{key}.max_tokens`"
            return f"{cause}, or {teach}", cut[0]
        unread = [
            t
            for t in turns
            if kind != "act" or not replies.read_action(t.reply.text, form.format, ())
        ]
        if 2 * len(unread) > len(turns):
            return f"replies are not in the format `{form.format}`; {teach}", unread[0]
        cause = "the moves can be read, but the environment allows none of them"
        return f"{cause}; see with `mage try` what it asks for", turns[0]


def _why_alike(groups: Sequence[Group]) -> str:
    metas = [meta for group in groups for meta in group.members]
    if all(episode.success for meta in metas for episode in meta.episodes):
        return "every episode is won: the tasks are solved, or too easy"
    moves = (
        {tuple(t.reply.text for t in m.turns if t.kind == "act") for m in g.members} for g in groups
    )
    if all(len(different) == 1 for different in moves):
        return (
            "a group's members all reply alike; raise `model.rollout.temperature` or "
            "`model.loss.entropy`, or lower `model.optimizer.lr`"
        )
    invalid = fmean(turn.invalid for meta in metas for turn in meta.turns)
    if invalid > 0.5:
        return f"{invalid:.0%} of the replies are invalid; try a warm start"
    if not any(episode.success for meta in metas for episode in meta.episodes):
        return (
            "no episode is won: the tasks are too hard, or the reward is never paid; "
            "try easier tasks, hints or a warm start"
        )
    return "the reward does not depend on the replies; see the environment with `mage try`"

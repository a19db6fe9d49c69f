"""Lets an exact panel follow each move that a sampling agent may make, with its chance."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence

from mage_pl.core.chance import derive
from mage_pl.core.settings import PanelSettings, ReplySettings
from mage_pl.core.trajectory import Reply
from mage_pl.rollout import replies, scheduler
from mage_pl.rollout.meta_episode import Match
from mage_pl.rollout.participant import Ask, Refusal
from mage_pl.rollout.responders import Responder

_DRAWS, _SHORT = 64, 64
_Mix = tuple[list[Reply], list[float]]


def draws(panel: PanelSettings, form: ReplySettings) -> int:
    """How often each question is to be asked."""
    if form.format == "choice":
        return _DRAWS
    return (
        _DRAWS * (form.max_tokens <= _SHORT) if panel.move_samples is None else panel.move_samples
    )


class Mixing:
    """Asks each distinct question `draws` times, and then lets each match's chance pick."""

    def __init__(self, responder: Responder, draws: int) -> None:
        self._responder, self._draws = responder, draws
        self._mixes: dict[Hashable, _Mix] = {}
        self._matches: Sequence[Match] = ()
        self._ready: list[tuple[int, Reply]] = []

    def play(self, matches: Sequence[Match]) -> scheduler.Results:
        self._matches = matches
        return scheduler.play(matches, self)

    def submit(self, key: int, ask: Ask) -> None:
        if (question := (ask.prompt, ask.form, ask.legal)) not in self._mixes:
            measure = _exact if ask.form.format == "choice" else _counted
            self._mixes[question] = measure(ask, self._drawn(ask))
        self._ready.append(
            (key, self._matches[key].chance(ask.seed).choice(*self._mixes[question]))
        )

    def poll(self) -> list[tuple[int, Reply]]:
        ready, self._ready = self._ready, []
        return ready

    def _drawn(self, ask: Ask) -> list[Reply]:
        for number in range(self._draws):
            self._responder.submit(number, ask._replace(seed=derive(len(self._mixes), number)))
        drawn: dict[int, Reply] = {}
        while len(drawn) < self._draws:
            drawn.update(self._responder.poll())
        ordered = [drawn[number] for number in sorted(drawn)]
        return [reply for reply in ordered if not isinstance(reply, Refusal)] or ordered


def _exact(ask: Ask, drawn: Sequence[Reply]) -> _Mix:
    """By the sampler's log-probabilities. Moves that were never drawn share what is left."""
    known = {reply.text: math.exp(math.fsum(reply.logprobs)) for reply in drawn}
    left = max(1 - math.fsum(known.values()), 0) / max(len(ask.legal) - len(known), 1)
    return [Reply(move) for move in ask.legal], [known.get(move, left) for move in ask.legal]


def _counted(ask: Ask, drawn: Sequence[Reply]) -> _Mix:
    """Free replies are too many to weigh. One stands for all that make the same move."""
    moves = [replies.read_action(replies.in_full(r), ask.form.format, ask.legal) for r in drawn]
    example, counts = dict(zip(moves, drawn, strict=True)), Counter(moves)
    return [example[move] for move in counts], [float(count) for count in counts.values()]

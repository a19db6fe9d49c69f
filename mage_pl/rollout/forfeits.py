"""What running out of turns pays in an environment that does not say: no more than losing."""

import math
import threading
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace

from cachetools import LRUCache, cached

from mage_pl.core.chance import Chance, derive
from mage_pl.core.environment import Observation, Outcome, Task
from mage_pl.core.messages import Action
from mage_pl.core.trajectory import Turn
from mage_pl.rollout.recorder import Recorder
from mage_pl.rollout.seating import Seated, facing

_GAMES, _MOVES = 32, 400  # no further game is begun after so many


@dataclass
class _Lowest:
    """The least that a move paid, and the least that a loss did. Neither is above 0."""

    task: Task  # kept, so that no other takes its id
    move: float = 0.0
    loss: float = 0.0


def estimate(
    task: Task, deal: int, turns: Sequence[Turn], end: Outcome, *, cut_short: bool
) -> float:
    """What a loss pays, and for each invalid turn the rest of what the dearest move costs.

    Args:
        task: With the opponent as it was drawn.
        deal: The number of the episode's start.
        turns: The agent's, in this episode.
        end: What the last of them led to, which it has not been paid for yet.
        cut_short: The meta-episode's turns ran out first, which is no stalling in itself.
    """
    wasted = [turn.reward / task.env.reward_scale for turn in turns if turn.invalid]
    if end.invalid and turns and not turns[-1].invalid:
        wasted.append(float(end.reward))
    if cut_short and not wasted:
        return 0.0
    lowest = _lowest(task, deal)
    return lowest.loss + sum(min(lowest.move - paid, 0.0) for paid in wasted)


@cached(LRUCache(256), lambda task, deal: (id(task), deal), threading.Lock())
def _lowest(task: Task, deal: int) -> _Lowest:
    """Of games at random from the same start, which a group's members share."""
    lowest, moves = _Lowest(task), 0
    if isinstance(task.env, Recorder):
        task = replace(task, env=task.env.recorded)
    deadline = time.monotonic() + (task.env.timeout or math.inf) / 4  # all this is part of a step
    for number in range(_GAMES):
        with suppress(Exception):  # it need not bear random moves; real games report its faults
            moves += _play_at_random(task, deal, number, lowest, deadline)
        if moves >= _MOVES or time.monotonic() > deadline:
            break
    return lowest


def _play_at_random(task: Task, deal: int, number: int, lowest: _Lowest, deadline: float) -> int:
    """Successive games take each first move in turn. Gives the moves that were made."""
    if task.opponent:
        task = facing(task, Seated(next(iter(task.opponent.player.lineup())), finished=True))
    start = Chance(derive(task.seed, "start", deal))
    luck, picks = (Chance(derive(task.seed, "forfeit", name, number)) for name in ("luck", "picks"))
    with closing(task.env.play(task, start, luck)) as game:
        seen, moves = next(game), 0
        while moves < task.env.max_turns and time.monotonic() < deadline:
            options = tuple(seen.actions) or tuple("0123")
            pick = picks.choice(options) if moves else options[number % len(options)]
            moves += not seen.for_opponent
            after: Observation | Outcome
            try:
                after = seen = game.send(Action(pick))
            except StopIteration as end:
                after = end.value
            if isinstance(after, Outcome) and not after.ran_out:
                if not after.success:
                    lowest.loss = min(lowest.loss, float(after.reward))
            elif not after.invalid:
                lowest.move = min(lowest.move, float(after.reward))
            if isinstance(after, Outcome):
                break
    return moves

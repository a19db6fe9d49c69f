"""The check that an agent gains nothing by wasting its turns."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count, product

from mage_pl.authoring.faults import require
from mage_pl.authoring.rehearsal import Rehearsal, at_random, perform
from mage_pl.core.environment import Observation, Outcome
from mage_pl.core.settings import RolloutSettings
from mage_pl.rollout.participant import Ask

_NONSENSE = {"no reply": "", "nonsense": "qzx vjw"}
_MEND = (
    "Give each Observation a `forfeit` that is no more than a loss pays, and pay no more than "
    "that for a reply that makes no sense."
)


def require_stalling_to_lose(played: Sequence[Rehearsal], settings: RolloutSettings) -> None:
    """`played` holds games at random in one environment, which show what losing pays."""
    env, loss = played[0].original.env, _loss(played)
    # Only a loss that costs can be dodged late in a game.
    delays = (0, 1, 2) if loss is not None and loss < 0 and not env.timeout else (0,)
    for one, delay, (what, reply) in product(played[:4], delays, _NONSENSE.items()):
        stalled = Rehearsal(one.original, partial(_stalling, reply, delay, count()))
        perform([stalled], settings)
        (episode,), (shown,) = stalled.meta.episodes, stalled.seen
        late = [turn.reward for turn in stalled.meta.turns[delay:]]
        if not late or (delay and episode.success):
            continue
        total, declared = episode.reward / env.reward_scale, _total(shown)
        if isinstance(last := shown[-1], Observation) and last.forfeit is None:
            require(
                env.forfeit_unknown or min(loss or 0, total - declared) > -1e-9,
                f"running out of turns has no `forfeit`, though losing or moving costs (a loss "
                f"pays {loss or 0:g}): training would have to estimate one from extra games",
                _MEND,
            )
        paid = min(total, math.fsum(late) / env.reward_scale)
        require(
            loss is None or paid <= loss + 1e-9,
            f"giving {what} from move {delay + 1} on pays {paid:g}, and losing pays {loss or 0:g}",
            _MEND,
        )


def _loss(played: Sequence[Rehearsal]) -> float | None:
    """The mildest loss that costs, as folding does in poker; with none, the least that one pays.

    Games that ran out of turns, or held an invalid move, count only if no other was lost.
    """
    lost = [shown for one in played for shown in one.seen if not getattr(shown[-1], "success", 0)]
    valid = [shown for shown in lost if not any(seen.invalid for seen in shown)]
    ended = [shown for shown in valid if isinstance(shown[-1], Outcome) and not shown[-1].ran_out]
    totals = [_total(shown) for shown in ended or valid]
    return max((total for total in totals if total < 0), default=min(totals, default=None))


def _total(shown: Sequence[Observation | Outcome]) -> float:
    return math.fsum(seen.reward for seen in shown[1:])


def _stalling(reply: str, delay: int, moves: Iterator[int], ask: Ask, rehearsal: Rehearsal) -> str:
    return at_random(ask, rehearsal) if ask.speaker or next(moves) < delay else reply

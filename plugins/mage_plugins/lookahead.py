"""An estimator that values a move by where it leads, and not only by what happened to follow."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from statistics import fmean

from mage_pl import Group, MetaEpisode, Turn, require_range
from mage_plugins.normalizers import Grouped, centred

_Habits = dict[tuple[str, str], str]  # by note and anchor, the action that gained most
_Term = tuple[Turn, Hashable, float]  # a value, and the key of those that it is compared with


@dataclass(kw_only=True)
class Lookahead(Grouped):
    """Values a move by the best play seen after it, and a first episode by the note it leads to.

    Args:
        step_weight: Of the return, against those at the same anchor in the same episode.
        move_weight: Of a move's value within its episode.
        first_move_weight: In its place, in the first of several episodes, which should explore.
        note_weight: In the first of several, of how well the next would play, given its note.
        prior: The visits that the mean of a depth counts for in each of its states' baselines.
    """

    step_weight: float = 0.2
    move_weight: float = 0.8
    first_move_weight: float = 0.15
    note_weight: float = 0.8
    prior: float = 4.0

    def __post_init__(self) -> None:
        require_range(
            self, "step_weight", "move_weight", "first_move_weight", "note_weight", "prior"
        )

    def key(self, meta: MetaEpisode, group: int) -> Hashable:
        """What a note calls for is learned from a whole step; `group_by` makes its pools."""
        return None

    def advantages(self, group: Group) -> list[list[float]]:
        pools: dict[Hashable, list[MetaEpisode]] = defaultdict(list)
        for meta in group.members:
            pools[super().key(meta, meta.task.seed)].append(meta)
        graphs, totals = [_Graph(metas) for metas in pools.values()], defaultdict[int, float](float)
        habits = _habits(graphs)
        for metas, graph in zip(pools.values(), graphs, strict=True):
            returns = (
                (t, (t.kind, t.anchor, t.episode), t.return_) for m in metas for t in m.turns
            )
            firsts = (match[0] for match in graph.matches if len(match) > 1)
            others = (played for match in graph.matches for played in match[1:] or match)
            for weight, terms in (
                (self.step_weight, _compared(returns)),
                (self.move_weight, _gains(others, self.prior)),
                (self.first_move_weight, _gains(firsts, self.prior)),
                (self.note_weight, _compared(graph.note_values(habits))),
            ):
                for turn, value in terms:
                    totals[id(turn)] += weight * value
        return [[totals[id(turn)] for turn in meta.turns] for meta in group.members]


@dataclass(eq=False)
class _State:
    """An anchor at one depth of an episode, with what each action paid and where it led.

    Attributes:
        best: Its value, if the best action that was seen is played here and from here on.
        regrets: How far short of that each action falls, and `usual` the mean of those played.
        level: The mean value of the actions of all states at its depth.
    """

    anchor: str
    outcomes: dict[str, list[tuple[float, "_State | None"]]] = field(default_factory=dict)
    best: float = 0.0
    regrets: dict[str, float] = field(default_factory=dict)
    usual: float = 0.0
    level: float = 0.0

    def back_up(self) -> None:
        worth = {
            action: fmean(paid + (after.best if after else 0) for paid, after in outcomes)
            for action, outcomes in self.outcomes.items()
        }
        self.best = max(worth.values())
        self.regrets = {action: self.best - value for action, value in worth.items()}
        self.usual = fmean(self.regrets.values(), [len(seen) for seen in self.outcomes.values()])

    def gain(self, action: str, prior: float = 0.0) -> float:
        """A state that was seen once has no actions to compare, and needs the prior."""
        doubt = prior / (prior + sum(map(len, self.outcomes.values())))
        return self.usual - self.regrets[action] + doubt * (self.best - self.usual - self.level)


@dataclass(frozen=True)
class _Played:
    """An episode's actions with their states, and the note that it read."""

    moves: list[tuple[Turn, _State]]
    note: str | None


class _Graph:
    """All episodes of a pool, joined where they meet. A state has a depth, so nothing loops."""

    def __init__(self, metas: Sequence[MetaEpisode]) -> None:
        self._states: dict[tuple[int, str], _State] = {}
        self.matches = [list(self._add(meta)) for meta in metas]
        self._deepest_first = [self._states[key] for key in sorted(self._states, reverse=True)]
        for _, keys in groupby(sorted(self._states, reverse=True), lambda key: key[0]):
            states = [self._states[key] for key in keys]
            for state in states:
                state.back_up()
            level = fmean(s.best - regret for s in states for regret in s.regrets.values())
            for state in states:
                state.level = level

    def note_values(self, habits: _Habits) -> Iterator[_Term]:
        """For a first episode's turns: minus what the second would lose by its note's habits."""
        losses: dict[str, dict[_State | None, float]] = {}
        for match in self.matches:
            for first, second in pairwise(match[:2]):
                note = second.note or ""
                losses[note] = losses.get(note) or self._losses(note, habits)
                value = -losses[note][second.moves[0][1]]
                yield from ((turn, state, value) for turn, state in first.moves)

    def _losses(self, note: str, habits: _Habits) -> dict[_State | None, float]:
        losses: dict[_State | None, float] = {None: 0.0}
        for state in self._deepest_first:
            losses[state] = state.usual
            if (action := habits.get((note, state.anchor))) in state.outcomes:
                later = fmean(losses[after] for _, after in state.outcomes[action])
                losses[state] = state.regrets[action] + later
        return losses

    def _add(self, meta: MetaEpisode) -> Iterator[_Played]:
        """Where a memory has no reflections, an episode's success stands for its note."""
        notes = {n: e.reflection or str(e.success) for n, e in enumerate(meta.episodes, 1)}
        actions = (turn for turn in meta.turns if turn.kind == "act")
        for number, turns in groupby(actions, lambda turn: turn.episode):
            moves = [
                (turn, self._states.setdefault((depth, turn.anchor), _State(turn.anchor)))
                for depth, turn in enumerate(turns)
            ]
            following = [*(state for _, state in moves[1:]), None]
            for (turn, state), after in zip(moves, following, strict=True):
                paid = turn.reward - turn.penalty
                state.outcomes.setdefault(turn.action or "", []).append((paid, after))
            yield _Played(moves, notes.get(number))


def _gains(episodes: Iterable[_Played], prior: float) -> Iterator[tuple[Turn, float]]:
    moves = (move for played in episodes for move in played.moves)
    return ((turn, state.gain(turn.action or "", prior)) for turn, state in moves)


def _habits(graphs: Sequence[_Graph]) -> _Habits:
    """It sees no more than the agent does: one action must serve all pools."""
    gains: dict[tuple[str, str], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for played in (played for graph in graphs for match in graph.matches for played in match[1:]):
        for _, state in played.moves:
            for action in state.outcomes:
                gains[played.note or "", state.anchor][action].append(state.gain(action))
    return {
        place: max((math.fsum(values), action) for action, values in own.items())[1]
        for place, own in gains.items()
    }


def _compared(terms: Iterable[_Term]) -> Iterator[tuple[Turn, float]]:
    pools: dict[Hashable, list[tuple[Turn, float]]] = defaultdict(list)
    for turn, key, value in terms:
        pools[key].append((turn, value))
    for pool in pools.values():
        turns, values = zip(*pool, strict=True)
        yield from zip(turns, centred(values, False), strict=True)

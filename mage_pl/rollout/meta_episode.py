"""The meta-episode loop: play, reflect, play again. It deals in text, and knows no model."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import count

from mage_pl.core.chance import Chance, derive
from mage_pl.core.environment import Observation, Outcome, Play, Task
from mage_pl.core.plugins import Memory
from mage_pl.core.settings import RolloutSettings
from mage_pl.core.trajectory import MetaEpisode, Reply
from mage_pl.rollout.model_opponents import ModelOpponent
from mage_pl.rollout.participant import Ask, Participant

Playing = Generator[Ask, Reply, MetaEpisode]


@dataclass(frozen=True)
class Match:
    """One meta-episode, yet to be played.

    Attributes:
        forgets: A control: every episode is prompted as the first is, with nothing remembered.
        donors: A control: one of these tasks is played first, drawn by its opponent's weight,
            and what it left in memory is shown in place of this one's.
    """

    task: Task
    member: int
    settings: RolloutSettings
    memory: Memory
    forgets: bool = False
    donors: Sequence[Task] = ()
    chance: Callable[[int], Chance] = Chance

    def play(self) -> Playing:
        """Yield each turn's question, receive its reply, and return all that happened."""
        agent = self._participant(self.task)
        if self.donors:
            weights = [task.opponent.weight if task.opponent else 1.0 for task in self.donors]
            donor = self.chance(derive(self.task.seed, "donor")).choice(self.donors, weights)
            agent.borrowed = (yield from self._play(self._participant(donor), donor=True)).episodes
        return (yield from self._play(agent))

    def _play(self, agent: Participant, *, donor: bool = False) -> Playing:
        task = agent.meta.task
        lineup = task.opponent.player.lineup() if task.opponent else None
        others: dict[int, Participant] = {}
        for number in count():
            if donor and number == self.settings.episodes - 1:  # nobody would read the last
                break
            faced, other = task, None  # the task with this episode's player; a model's side
            if task.opponent and lineup:
                player = next(lineup)
                if player is not task.opponent.player:
                    faced = replace(task, opponent=replace(task.opponent, player=player))
                if player.reads:
                    other = others[id(player)] = others.get(id(player)) or self._other_side(faced)
            deal = 0 if self.settings.start == "same" else number
            start = self.chance(derive(task.seed, "start", deal))
            luck = self.chance(derive(task.seed, "donor" if donor else "luck", self.member, number))
            with closing(task.env.play(faced, start, luck)) as game:
                outcome = yield from self._episode(game, agent, other)
            if self._is_over(agent, outcome):
                break
            yield from agent.reflect()
            if other:
                yield from other.reflect()
        return agent.meta

    def _episode(
        self, game: Play, agent: Participant, other: Participant | None
    ) -> Generator[Ask, Reply, Outcome]:
        env = self.task.env
        limit = min(env.max_turns, (self._total_turns or agent.moves + env.max_turns) - agent.moves)
        for participant in filter(None, (agent, other)):
            participant.begin()
        seen = _send(game, None)
        while isinstance(seen, Observation):
            if seen.for_opponent:
                assert other, "only an opponent that `reads` can be shown an observation"
                other.see(seen)
                seen = _send(game, (yield from other.act(seen)) or "")
                continue
            agent.see(seen)
            action = None
            while action is None and len(agent.steps) < limit:
                action = yield from agent.act(seen)
                if action is None and env.takes_any_reply:
                    action = ""
            ran_out = Outcome("You ran out of turns.", seen.forfeit, success=False)
            seen = ran_out if action is None else _send(game, action)
        agent.end(seen)
        if other:
            other.end(seen.opponent or Outcome("They ran out of turns.", 0.0, success=False))
        return seen

    def _is_over(self, agent: Participant, outcome: Outcome) -> bool:
        if outcome.success and self.settings.stop_on_success:
            return True
        if self._total_turns:  # an episode may end before the agent's first move
            return max(agent.moves, len(agent.meta.episodes)) >= self._total_turns
        return len(agent.meta.episodes) == self.settings.episodes

    @property
    def _total_turns(self) -> int | None:
        total = self.settings.total_turns
        return self.settings.episodes * self.task.env.max_turns if total == "auto" else total

    def _participant(self, task: Task) -> Participant:
        return Participant(MetaEpisode(task), self.member, self.settings, self.memory, self.forgets)

    def _other_side(self, task: Task) -> Participant:
        """A model in the other seat. It plays as the agent does, unless it has ways of its own."""
        assert task.opponent is not None
        player, meta = task.opponent.player, MetaEpisode(replace(task, seat=1 - task.seat))
        ways = player.ways() if isinstance(player, ModelOpponent) else None
        settings, memory = ways or (self.settings, self.memory)
        return Participant(meta, f"against {self.member}", settings, memory, speaker=player)


def _send(game: Play, action: str | None) -> Observation | Outcome:
    try:
        seen = next(game) if action is None else game.send(action)
    except StopIteration as end:
        if not isinstance(end.value, Outcome):
            raise TypeError(f"`play` must return an Outcome, not {end.value!r}") from None
        return end.value
    if not isinstance(seen, Observation):
        raise TypeError(f"`play` must yield an Observation, not {seen!r}")
    return seen

"""The meta-episode loop: play, reflect, play again. It deals in text, and knows no model."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import count

from mage_pl.core.chance import Chance, derive
from mage_pl.core.contracts import ContractError, flaw, started
from mage_pl.core.environment import Observation, Outcome, Play, Player, Task
from mage_pl.core.errors import ConfigError, cause
from mage_pl.core.loss import Counterpart
from mage_pl.core.plugins import Memory
from mage_pl.core.settings import RolloutSettings
from mage_pl.core.trajectory import MetaEpisode, Reply
from mage_pl.rollout import forfeits, packs
from mage_pl.rollout.counterparts import Counterparts
from mage_pl.rollout.model_opponents import Mirror, ModelOpponent
from mage_pl.rollout.participant import Ask, Participant
from mage_pl.rollout.seating import Seated, facing, wants_the_end

Playing = Generator[Ask, Reply, MetaEpisode]


@dataclass(frozen=True)
class Match:
    """One meta-episode, yet to be played.

    Attributes:
        forgets: A control: every episode is prompted as the first is, with nothing remembered.
        donors: A control: one of these tasks is played first, drawn by its opponent's weight,
            and what it left in memory is shown in place of this one's.
        estimates_forfeits: False against a person, who would have to play the extra games.
        dictated: A control: the environment's true notes stand in place of the agent's.
        counterpart: The second prompt that the loss needs.
    """

    task: Task
    member: int
    settings: RolloutSettings
    memory: Memory
    forgets: bool = False
    donors: Sequence[Task] = ()
    chance: Callable[[int], Chance] = Chance
    estimates_forfeits: bool = True
    dictated: bool = False
    counterpart: Counterpart | None = None

    def play(self) -> Playing:
        """Yield each turn's question, receive its reply, and return all that happened."""
        try:
            agent = self._participant(self.task)
            if self.donors:
                weights = [task.opponent.weight if task.opponent else 1.0 for task in self.donors]
                donor = self.chance(derive(self.task.seed, "donor")).choice(self.donors, weights)
                lent = yield from self._play(self._participant(donor), donor=True)
                agent.borrowed = lent.episodes
            return (yield from self._play(agent))
        except SystemExit as error:
            if type(error) is not SystemExit:  # a signal's
                raise
            raise ContractError(f"a plugin called sys.exit in mid-game: {cause(error)}") from None
        except AttributeError as error:
            if self.task.opponent or error.obj is not None or error.name != "player":
                raise
            raise ConfigError("this environment needs opponents: set data.population") from None

    def unseen(self, number: int) -> Play:
        """An episode beyond the meta-episode's own, which starts as its later ones do."""
        task = self._task_of(self.task, number := self.settings.episodes + number)
        start = Chance(derive(task.seed, "start", self._deal(number)))
        return started(task, start, Chance(derive(task.seed, "luck", self.member, number)))

    def _task_of(self, first: Task, number: int) -> Task:
        return packs.nth(first, number) if self.settings.start == "pack" else first

    def _deal(self, number: int) -> int:
        return 0 if self.settings.start == "same" else number

    def _play(self, agent: Participant, *, donor: bool = False) -> Playing:
        first = agent.meta.task
        lineup = iter(first.opponent.player.lineup()) if first.opponent else None
        others: dict[int, Participant] = {}
        for number in count():
            if donor and number == self.settings.episodes - 1:  # nobody would read the last
                break
            if (task := self._task_of(first, number)) is not first:
                agent.brief(task)
            faced, other, seated = task, None, None  # `other` is the side of a model
            if lineup:
                if not isinstance(player := next(lineup, None), Player):
                    raise ContractError(f"`lineup` gave {player!r} to play episode {number + 1}")
                seated = Seated(player) if wants_the_end(player) else None
                faced = facing(task, seated or player)
                if player.reads:
                    other = others.get(id(player)) or self._other_side(facing(task, player))
                    others[id(player)] = other
                    if task is not first:
                        other.brief(replace(facing(task, player), seat=1 - task.seat))
                    if isinstance(player, Mirror):
                        agent.meta.mirrored = other.meta
            deal = self._deal(number)
            start = self.chance(derive(task.seed, "start", deal))
            luck = self.chance(derive(task.seed, "donor" if donor else "luck", self.member, number))
            with closing(started(faced, start, luck)) as game:
                outcome = yield from self._episode(game, agent, other, task, deal)
            if seated:
                seated.leave()
            if self._is_over(agent, outcome):
                break
            yield from agent.reflect()
            if other:
                yield from other.reflect()
        return agent.finish()

    def _episode(
        self, game: Play, agent: Participant, other: Participant | None, task: Task, deal: int
    ) -> Generator[Ask, Reply, Outcome]:
        env, first_turn = self.task.env, len(agent.meta.turns)
        limit = min(env.max_turns, (self._total_turns or agent.moves + env.max_turns) - agent.moves)
        for participant in filter(None, (agent, other)):
            participant.begin()
        seen, forfeit = _send(game, None), None
        while isinstance(seen, Observation):
            if seen.for_opponent:
                if other is None:
                    raise ContractError("only an opponent that `reads` can be shown an observation")
                other.see(seen)
                seen = _send(game, (yield from other.act(seen)) or "")
                continue
            agent.see(seen)
            action, forfeit = None, seen.forfeit
            while action is None and len(agent.steps) < limit:
                action = yield from agent.act(seen)
            if action is None:
                seen = Outcome("You ran out of turns.", forfeit or 0.0, False, ran_out=True)
            else:
                seen = _send(game, action)
        if seen.ran_out and not seen.success and forfeit is None and self.estimates_forfeits:
            turns = agent.meta.turns[first_turn:]
            cut_short = len(agent.steps) == limit < env.max_turns
            owed = forfeits.estimate(task, deal, turns, seen, cut_short=cut_short)
            seen = replace(seen, reward=seen.reward + owed)
        agent.end(seen)
        if other:
            if isinstance(other.speaker, Mirror) and not (seen.opponent or seen.ran_out):
                raise ContractError("self-play needs the other seat's reward, in Outcome.opponent")
            text = "They ran out of turns." if seen.ran_out else "The game is over."
            other.end(seen.opponent or Outcome(text, 0.0, success=False))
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
        if not isinstance((rules := task.env.rules(task)) or "", str):
            raise ContractError(f"`rules` must return a string, and gave {rules!r:.80}")
        return Participant(
            *(MetaEpisode(task), self.member, self.settings, self.memory, self.forgets),
            dictated=self.dictated,
            counterparts=self.counterpart and Counterparts(self.counterpart),
        )

    def _other_side(self, task: Task) -> Participant:
        """A model in the other seat. It plays as the agent does, unless it has ways of its own."""
        assert task.opponent is not None
        player, meta = task.opponent.player, MetaEpisode(replace(task, seat=1 - task.seat))
        ways = player.ways() if isinstance(player, ModelOpponent) else None
        settings, memory = ways or (self.settings, self.memory)
        return Participant(meta, f"against {self.member}", settings, memory, speaker=player)


def _send(game: Play, action: str | None) -> Observation | Outcome:
    seen: Observation | Outcome
    try:
        seen = next(game) if action is None else game.send(action)
        wrong = flaw(seen, Observation)
    except StopIteration as end:
        seen, wrong = end.value, flaw(end.value, Outcome)
    if wrong:
        raise ContractError(f"`play` must yield Observations and return an Outcome, but {wrong}")
    return seen

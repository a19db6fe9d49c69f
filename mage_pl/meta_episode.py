"""The meta-episode loop: play, reflect, play again. It deals in text, and knows no model."""

import math
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass

from mage_pl import prompts, replies
from mage_pl.chance import Chance, derive
from mage_pl.interfaces import Memory
from mage_pl.settings import ReplySettings, RolloutSettings
from mage_pl.types import Episode, Kind, Memo, MetaEpisode, Observation, Outcome, Reply, Task, Turn


@dataclass(frozen=True)
class Ask:
    """A turn that waits for its reply. `seen` is the end that a reflection looks back on."""

    kind: Kind
    prompt: prompts.Prompt
    form: ReplySettings
    legal: tuple[str, ...]
    seed: int
    seen: Outcome | None = None


Playing = Generator[Ask, Reply, MetaEpisode]


@dataclass(frozen=True)
class Match:
    """One meta-episode, yet to be played. With `blank`, memory keeps its titles and no text."""

    task: Task
    member: int
    settings: RolloutSettings
    memory: Memory
    blank: bool = False
    chance: Callable[[int], Chance] = Chance

    def play(self) -> Playing:
        """Yield each turn's question, receive its reply, and return all that happened."""
        meta = MetaEpisode(self.task)
        while True:
            memos = self._recall(meta.episodes)
            episode, outcome = yield from self._episode(meta, memos)
            meta.episodes.append(episode)
            if len(meta.episodes) == self.settings.episodes:
                return meta
            if episode.success and self.settings.stop_on_success:
                return meta
            if self.memory.reflects and not self.blank:
                ask = self._ask(meta, "reflect", memos, [episode.transcript], outcome)
                reply = yield ask
                reflection = replies.read_reflection(reply.text, ask.form.format)
                self._record(meta, ask, reply, "reflect", invalid=reflection is None)
                episode.reflection = reflection or ""

    def _episode(
        self, meta: MetaEpisode, memos: tuple[Memo, ...]
    ) -> Generator[Ask, Reply, tuple[Episode, Outcome]]:
        env, number, first_turn = self.task.env, len(meta.episodes), len(meta.turns)
        deal = 0 if self.settings.start == "same" else number
        start = self.chance(derive(self.task.seed, "start", deal))
        luck = self.chance(derive(self.task.seed, "luck", self.member, number))
        with closing(env.play(self.task, start, luck)) as game:
            seen: Observation | Outcome = next(game)
            lines = [seen.text]
            while isinstance(seen, Observation):
                ask = self._ask(meta, "act", memos, lines, seen)
                reply = yield ask
                action = replies.read_action(reply.text, ask.form.format, seen.actions)
                anchor = seen.text if seen.anchor is None else seen.anchor
                if action is None:
                    turn = self._record(meta, ask, reply, anchor, invalid=True)
                    lines.append("You gave no valid move.")
                else:
                    try:
                        seen = game.send(action)
                    except StopIteration as end:
                        seen = end.value
                    refused = isinstance(seen, Observation) and bool(seen.invalid)
                    turn = self._record(meta, ask, reply, anchor, invalid=refused)
                    turn.reward = float(seen.reward) * env.reward_scale
                    lines += [f"You: {action}", seen.text]
                if isinstance(seen, Observation) and len(meta.turns) - first_turn >= env.max_turns:
                    seen = Outcome("You ran out of turns.", seen.forfeit, success=False)
                    turn.reward += float(seen.reward) * env.reward_scale
                    lines.append(seen.text)
        reward = math.fsum(turn.reward for turn in meta.turns[first_turn:])
        if not math.isfinite(reward):
            raise ValueError(f"the environment paid a reward of {reward}")
        return Episode("\n".join(lines), reward, bool(seen.success)), seen

    def _recall(self, episodes: Sequence[Episode]) -> tuple[Memo, ...]:
        memos = self.memory.recall(episodes)
        return tuple(Memo(memo.title, "") for memo in memos) if self.blank else tuple(memos)

    def _ask(
        self,
        meta: MetaEpisode,
        kind: Kind,
        memos: tuple[Memo, ...],
        lines: Sequence[str],
        seen: Observation | Outcome,
    ) -> Ask:
        env = self.task.env
        if isinstance(seen, Observation):
            form, legal, outcome = self.settings.action, tuple(seen.actions), None
        else:
            form, outcome = self.settings.reflection, seen
            legal = tuple(env.notes) if form.format == "choice" else ()
        listed = legal if self.settings.list_actions else ()
        present = prompts.present(lines, kind, form.format, listed)
        # Counted within the kind, so that the blanked control, with no reflections, draws alike.
        seed = derive(self.task.seed, self.member, kind, sum(t.kind == kind for t in meta.turns))
        prompt = prompts.Prompt(env.rules(self.task), memos, present)
        return Ask(kind, prompt, form, legal, seed, outcome)

    def _record(
        self, meta: MetaEpisode, ask: Ask, reply: Reply, anchor: str, *, invalid: bool
    ) -> Turn:
        penalty = self.settings.invalid_penalty if invalid else 0.0
        if ask.form.format != "choice":
            overlong = max(2 * len(reply.ids) / ask.form.max_tokens - 1, 0)
            penalty += self.settings.length_penalty * overlong
        turn = Turn(len(meta.episodes), ask.kind, anchor, reply, penalty=penalty, invalid=invalid)
        meta.turns.append(turn)
        return turn

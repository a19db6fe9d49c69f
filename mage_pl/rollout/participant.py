"""One model's side of a meta-episode: what it is asked, what it said, and what it remembers."""

import math
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from mage_pl.core.chance import derive
from mage_pl.core.contracts import ContractError
from mage_pl.core.environment import Observation, Outcome, Player, Task
from mage_pl.core.errors import RunError
from mage_pl.core.messages import Action, Message, exchange
from mage_pl.core.plugins import Memory
from mage_pl.core.settings import ReplySettings, RolloutSettings
from mage_pl.core.tools import Calls
from mage_pl.core.trajectory import Episode, Kind, Memo, MetaEpisode, Reply, Step, Turn
from mage_pl.rollout import contracts, plain_tools, prompts, replies
from mage_pl.rollout.counterparts import Counterparts

_NO_CALLS = Calls()


class Ask(NamedTuple):
    """A turn that waits for its reply.

    `recap` is what a reflection should say, if anything. `speaker` is the opponent that must
    answer, if it is not the agent.
    """

    kind: Kind
    prompt: prompts.Prompt
    form: ReplySettings
    legal: tuple[str, ...] = ()
    seed: int = 0
    recap: str | None = None
    speaker: Player | None = None


@dataclass(frozen=True)
class Refusal(Reply):
    """A server gave no reply, and `text` says why."""


class Refused(RunError):
    """Ends a meta-episode: what a server withheld is no move of the model's."""


@dataclass
class Participant:
    """Fills `meta`.

    Attributes:
        forgets: A control: it remembers nothing.
        borrowed: A control: episodes to remember as its own.
        dictated: A control: the environment's true notes stand in place of its own.
    """

    meta: MetaEpisode
    member: int | str
    settings: RolloutSettings
    memory: Memory
    forgets: bool = False
    borrowed: Sequence[Episode] | None = None
    speaker: Player | None = None
    dictated: bool = False
    counterparts: Counterparts | None = None
    steps: list[Step] = field(default_factory=list)

    def __post_init__(self) -> None:
        task, settings = self.meta.task, self.settings
        self.brief(task)
        self._forms = {"act": settings.action, "reflect": settings.reflection}
        own = getattr(task.env, "reply_format", None)
        if own and settings.action.format == ReplySettings.format:
            self._forms["act"] = replace(settings.action, format=own)
        self._write = prompts.Writer(
            settings.prompts,
            task.env.reward_scale,
            episodes=settings.episodes,
            has_opponent=task.opponent is not None,
            same_start=settings.start == "same",
        )
        self._asked = {"act": 0, "reflect": 0}
        self.seen: list[list[Observation | Outcome]] = []

    @property
    def moves(self) -> int:
        """In all episodes so far."""
        return self._asked["act"]

    def brief(self, task: Task) -> None:
        """From the next episode on, prompts are about this task."""
        self._rules = task.env.rules(task)
        opening = getattr(task.env, "opening_messages", None)
        self._opening = tuple(opening(task)) if callable(opening) else ()
        offered = None if self.speaker else getattr(task.env, "offered_tools", None)
        self._tools = tuple(offered(task)) if callable(offered) else ()

    def begin(self) -> None:
        self.steps, self._first_turn = [], len(self.meta.turns)
        self.seen.append([])
        self._lines: list[str] = []
        self._dialogue: tuple[Message, ...] = ()
        self._calling: tuple[prompts.Prompt, Calls] | None = None  # the latest prompt and reply
        self._told = 0  # of the lines, those that the dialogue holds
        known = self.meta.episodes if self.borrowed is None else self.borrowed
        self._earlier = list(known[: 0 if self.forgets else len(self.meta.episodes)])
        self._recalled: Sequence[Memo] | None = None  # when they are first shown
        self._memos: dict[Kind, tuple[Memo | str, ...]] = {}
        write = self._write
        write.known["episode"] = 1 if self.forgets else len(self.meta.episodes) + 1
        self._system = write("system", "")
        self._frame = partial(
            prompts.Prompt,
            write("rules", self._rules),
            heading=write.heading(chat=self.memory.chat),
            preface=write("memory", ""),
            system=self._system,
            opening=self._opening,
        )

    def see(self, seen: Observation | Outcome) -> None:
        """What follows a move pays for it."""
        self.seen[-1].append(seen)
        if self.counterparts and isinstance(seen, Observation):
            self.counterparts.see(seen, partial(self._write, "observation"))
        self._lines.append(self._write("observation", seen.text))
        if self.steps:
            turn = self.meta.turns[-1]
            turn.reward += float(seen.reward) * self.meta.task.env.reward_scale
            if seen.invalid:
                self._penalize(turn)

    def act(self, seen: Observation) -> Generator[Ask, Reply, str | None]:
        """The `Action` for the environment, or `None` if the move was invalid."""
        form, legal = self._forms["act"], tuple(seen.actions)
        found, env = self.memory.retrieve(self._earlier, seen.text), self.meta.task.env
        prompt = self._prompt("act", legal, found, turn=len(self.steps) + 1, turns=env.max_turns)
        anchor = seen.text if seen.anchor is None else seen.anchor
        turn = yield from self._ask(
            anchor, "act", asked := self._with_tools(prompt, seen), form, legal
        )
        unlisted, text = env.takes_any_reply and self.speaker is None, replies.in_full(turn.reply)
        turn.action = replies.read_action(text, form.format, legal, unlisted=unlisted)
        spoken = replies.said(text)
        calls = turn.reply.calls or (plain_tools.read(spoken) if self._tools else _NO_CALLS)
        if calls.each:
            turn.action, self._calling = "; ".join(map(str, calls.each)), (asked, calls)
        self.steps.append(Step(seen.text, turn.action))
        if turn.action is None:
            self._penalize(turn)
            answer = replies.read_action(text, form.format, ()) or ""
            reason = "illegal" if answer else "cut" if turn.reply.cut else "unreadable"
            line = self._write("invalid", "You gave no valid move.", reason=reason, answer=answer)
        else:
            line = self._write("move", f"You: {turn.action}", action=turn.action)
        self._lines.append(line)
        if self.memory.chat:
            said = Message("user", prompt.present), Message("assistant", turn.reply.text)
            self._dialogue += said
            self._told = len(self._lines) - bool(turn.action is None)
        if turn.action is None and not unlisted:
            return None
        reply = turn.reply
        return Action(turn.action or "", reply.text, spoken, form.format, reply.ids, calls)

    def end(self, outcome: Outcome) -> Episode:
        self.see(outcome)
        self._outcome = outcome
        reward = math.fsum(turn.reward for turn in self.meta.turns[self._first_turn :])
        if not math.isfinite(reward):
            raise ValueError(f"the environment paid a reward of {reward}")
        episode = Episode("\n".join(self._lines), reward, bool(outcome.success), steps=self.steps)
        episode.metrics = outcome.metrics
        if self.memory.chat:
            end = Message("user", "\n".join(self._lines[self._told :]))
            episode.dialogue = (*self._dialogue, end)
        self.meta.episodes.append(episode)
        return episode

    def reflect(self) -> Generator[Ask, Reply, None]:
        """Write memory. A control does not read its own, and so writes none."""
        if self.forgets or self.borrowed is not None:
            return
        if self.memory.reflects:
            yield from self._note(self.meta.episodes[-1])
        digest = contracts.digest(self.memory, self.meta.episodes)
        with closing(digest), suppress(StopIteration):
            question, form = next(digest), replace(self.settings.reflection, format="bare")
            while True:
                prompt = prompts.Prompt("", (), question, system=self._system)
                turn = yield from self._ask("digest", "reflect", prompt, form)
                answer = replies.read_reflection(replies.in_full(turn.reply), "bare")
                question = digest.send(answer or "")

    def finish(self) -> MetaEpisode:
        if self.counterparts:
            self.counterparts.look_back(self._remembered("act"))
        return self.meta

    def _note(self, episode: Episode) -> Generator[Ask, Reply, None]:
        form, env, end = self.settings.reflection, self.meta.task.env, self._outcome
        legal = tuple(env.notes) if form.format == "choice" else ()
        true = (end.note if end.note in legal else None) if legal else env.true_note(self.seen)
        if not isinstance(true, str | None):
            raise ContractError(f"`true_note` must give a string or None, and gave {true!r:.80}")
        if self.dictated and true is not None:
            episode.reflection = true
            return
        recap = end.text if true is None and not legal else true
        prompt = self._prompt("reflect", legal, **self._write.outcome(episode))
        turn = yield from self._ask("reflect", "reflect", prompt, form, legal, recap)
        reflection = replies.read_reflection(replies.in_full(turn.reply), form.format)
        episode.reflection = reflection or ""
        if reflection is None:
            self._penalize(turn)
        restates = recap is None or _restates(episode.reflection, recap, whole=bool(legal))
        episode.truthful = None if true is None else restates
        if not restates:
            turn.penalty += self.settings.misreport_penalty

    def _prompt(
        self, kind: Kind, legal: Sequence[str], found: Sequence[Memo] | None = None, **values: Any
    ) -> prompts.Prompt:
        if found is None:
            memos = self._remembered(kind)
        else:
            memos = self._write.memos(self._checked(found, "retrieve"), self._earlier, kind)
        listed = legal if self.settings.list_actions else ()
        question = self._write.question(kind, self._forms[kind].format, listed, **values)
        present = "\n".join(filter(None, [*self._lines[self._told :], question]))
        return self._frame(memos, present, self._dialogue)

    def _with_tools(self, prompt: prompts.Prompt, seen: Observation) -> prompts.Prompt:
        """After a call, the chat goes on from the prompt that led to it."""
        calling, self._calling = self._calling, None
        if not (calling and seen.results):
            return prompt._replace(tools=self._tools) if self._tools else prompt
        before, calls = calling
        if len(seen.results) != len(calls.each):
            raise ContractError("Observation.results must hold one text for each of the calls")
        return before._replace(exchange=(*before.exchange, *exchange(calls, seen.results)))

    def _remembered(self, kind: Kind) -> tuple[Memo | str, ...]:
        if self._recalled is None:
            self._recalled = self._checked(self.memory.recall(self._earlier), "recall")
        if kind not in self._memos:
            self._memos[kind] = self._write.memos(self._recalled, self._earlier, kind)
        return self._memos[kind]

    def _checked(self, memos: Sequence[Memo], hook: str) -> Sequence[Memo]:
        return contracts.memos(memos, self.memory, hook, len(self._earlier))

    def _ask(
        self,
        anchor: str,
        kind: Kind,
        prompt: prompts.Prompt,
        form: ReplySettings,
        legal: tuple[str, ...] = (),
        recap: str | None = None,
    ) -> Generator[Ask, Reply, Turn]:
        # Counted within the kind, so that a control, with no reflections, draws alike.
        seed = derive(self.meta.task.seed, self.member, kind, self._asked[kind])
        self._asked[kind] += 1
        played = self.counterparts.to_play(prompt) if self.counterparts else prompt
        reply = yield Ask(kind, played, form, legal, seed, recap, self.speaker)
        if isinstance(reply, Refusal):
            raise Refused(reply.text)
        turn = Turn(len(self.meta.episodes), kind, anchor, reply)
        if self.counterparts:
            self.counterparts.attach(turn, prompt)
        if form.format != "choice":
            overlong = max(2 * len(reply.ids) / form.max_tokens - 1, 0)
            turn.penalty = self.settings.length_penalty * overlong
        self.meta.turns.append(turn)
        return turn

    def _penalize(self, turn: Turn) -> None:
        if not turn.invalid:
            turn.invalid = True
            turn.penalty += self.settings.invalid_penalty


def _restates(reflection: str, recap: str, *, whole: bool) -> bool:
    """A free reflection may say more."""
    return reflection == recap if whole else recap.casefold() in reflection.casefold()

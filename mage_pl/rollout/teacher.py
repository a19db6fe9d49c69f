"""Plays the meta-episodes that a warm start imitates."""

from collections.abc import Sequence
from dataclasses import replace

from mage_pl.core.chance import Chance
from mage_pl.core.errors import ConfigError
from mage_pl.core.trajectory import Reply
from mage_pl.rollout import replies, scheduler, thoughts
from mage_pl.rollout.chat import Chat
from mage_pl.rollout.meta_episode import Match
from mage_pl.rollout.participant import Ask
from mage_pl.rollout.recorder import Recorder
from mage_pl.rollout.responders import choices_of


def play(matches: Sequence[Match], chat: Chat, *, expert: bool = False) -> scheduler.Results:
    """Only the replies that are to be imitated have tokens."""
    if not expert:
        return scheduler.play(matches, Teacher(chat))
    recorders = [Recorder(match.task) for match in matches]
    recorded = [replace(m, task=r.task) for m, r in zip(matches, recorders, strict=True)]
    return scheduler.play(recorded, Teacher(chat, matches, recorders))


class Teacher:
    """Reflects by restating the end that the agent was shown.

    It moves at random, but for the recorded matches, in which the environment's expert moves.
    """

    def __init__(
        self, chat: Chat, matches: Sequence[Match] = (), recorders: Sequence[Recorder] = ()
    ) -> None:
        self._chat, self._matches, self._recorders = chat, matches, recorders
        self._ready: list[tuple[int, Reply]] = []

    def submit(self, key: int, ask: Ask) -> None:
        reply = self._move(key, ask) if ask.kind == "act" else self._reflect(ask)
        self._ready.append((key, reply))

    def poll(self) -> list[tuple[int, Reply]]:
        ready, self._ready = self._ready, []
        return ready

    def _move(self, key: int, ask: Ask) -> Reply:
        form, advice = ask.form.format, None if ask.speaker else self._advice(key)
        if advice and form == "choice":
            advice = replies.read_action(advice, "plain", ask.legal)
        if advice:
            boxed = form == "boxed" and replies.last_boxed(advice)
            return self._lesson(ask, advice if boxed else replies.written(advice, form, "action"))
        if ask.legal:
            return Reply(replies.written(Chance(ask.seed).choice(ask.legal), form, "action"))
        if self._recorders:
            return Reply()
        raise ConfigError(
            "a warm start needs `demonstrations`, or an environment that lists its legal actions"
        )

    def _advice(self, key: int) -> str | None:
        if not self._recorders:
            return None
        task = self._matches[key].task
        name = f"model.warm_start.demonstrations: {type(task.env).__name__}.expert"
        try:
            advice = task.env.expert(task, self._recorders[key].seen)
        except Exception as error:
            raise ConfigError(f"{name} raised {type(error).__name__}: {error}") from error
        if not isinstance(advice, str | None):
            raise ConfigError(f"{name} must give an action as text, and gave {advice!r:.100}")
        return advice

    def _reflect(self, ask: Ask) -> Reply:
        if ask.seen is None:  # a memory's own question
            return Reply()
        if ask.form.format != "choice":
            return self._lesson(ask, replies.written(ask.seen.text, ask.form.format, "remark"))
        if ask.seen.note not in ask.legal:  # such as an episode that ran out of turns
            return Reply()
        return self._lesson(ask, str(ask.seen.note))

    def _lesson(self, ask: Ask, text: str) -> Reply:
        prompt, choices = self._chat.prompt(ask.prompt), choices_of(self._chat, ask)
        text = text if choices else thoughts.continuing(prompt.text, text)
        ids = self._chat.reply_ids(text) if choices else self._chat.example_ids(text)
        return Reply(text, prompt.text, prompt.ids, ids, (0.0,) * len(ids), choices)

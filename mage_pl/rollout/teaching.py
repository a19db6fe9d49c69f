"""Plays the meta-episodes that a warm start imitates."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count

from mage_pl.core.chance import Chance
from mage_pl.core.environment import Environment, Play, Task
from mage_pl.core.errors import ConfigError
from mage_pl.core.settings import WarmStartSettings
from mage_pl.core.teacher import Adviser, Teacher
from mage_pl.core.trajectory import Reply
from mage_pl.rollout import replies, scheduler, thoughts
from mage_pl.rollout.chat import Chat
from mage_pl.rollout.meta_episode import Match
from mage_pl.rollout.participant import Ask
from mage_pl.rollout.recorder import Recorder
from mage_pl.rollout.responders import choices_of

EXPERT = "expert"
Write = Callable[[Ask, str], Reply]  # makes a reply of a text that is to be taught


class Expert(Teacher):
    """What `demonstrations: expert` stands for."""

    def check(self, env: Environment) -> None:
        if type(env).expert is Environment.expert:
            advice = "give a file of chats, or the folder of a run"
            raise ConfigError(f"{type(env).__name__} has no `expert`; {advice}")

    def adviser(self, task: Task, practise: Callable[[], Play]) -> Adviser:
        return task.env.expert


def teacher_of(settings: WarmStartSettings) -> Teacher | None:
    return Expert() if settings.demonstrations == EXPERT else settings.teacher


def key_of(teacher: Teacher) -> str:
    return "model.warm_start." + ("demonstrations" if isinstance(teacher, Expert) else "teacher")


def lesson(chat: Chat, ask: Ask, text: str) -> Reply:
    prompt, choices = chat.prompt(ask.prompt), choices_of(chat, ask)
    text = text if choices else thoughts.continuing(prompt.text, text)
    ids = chat.reply_ids(text) if choices else chat.example_ids(text)
    return Reply(text, prompt.text, prompt.ids, ids, (0.0,) * len(ids), choices)


def play(matches: Sequence[Match], write: Write, teacher: Teacher | None) -> scheduler.Results:
    demonstrator = Demonstrator(matches, write, teacher)
    return scheduler.play(demonstrator.matches, demonstrator)


class Demonstrator:
    """Reflects by stating what the agent was shown. With no teacher it moves at random.

    Attributes:
        matches: Those to play in place of the given ones.
    """

    def __init__(self, matches: Sequence[Match], write: Write, teacher: Teacher | None) -> None:
        self.matches, self._write, self._teacher = list(matches), write, teacher
        self._advisers: list[tuple[Adviser, Recorder]] = []
        self._ready: list[tuple[int, Reply]] = []
        for key, match in enumerate(matches if teacher else ()):
            assert teacher is not None
            recorder = Recorder(match.task)
            self._advisers.append((teacher.adviser(match.task, _practice(match)), recorder))
            self.matches[key] = replace(match, task=recorder.task)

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
            return self._write(ask, advice if boxed else replies.written(advice, form, "action"))
        if ask.legal:
            return Reply(replies.written(Chance(ask.seed).choice(ask.legal), form, "action"))
        if self._teacher:
            return Reply()
        raise ConfigError(
            "a warm start needs `demonstrations`, or an environment that lists its legal actions"
        )

    def _advice(self, key: int) -> str | None:
        if not self._teacher:
            return None
        adviser, recorder = self._advisers[key]
        name = f"{key_of(self._teacher)}: {getattr(adviser, '__qualname__', 'its adviser')}"
        try:
            advice = adviser(recorder.playing, recorder.seen)
        except Exception as error:
            raise ConfigError(f"{name} raised {type(error).__name__}: {error}") from error
        if not isinstance(advice, str | None):
            raise ConfigError(f"{name} must give an action as text, and gave {advice!r:.100}")
        return advice

    def _reflect(self, ask: Ask) -> Reply:
        if ask.recap is None:  # a memory's own question, or an end that no listed note tells of
            return Reply()
        return self._write(ask, replies.written(ask.recap, ask.form.format, "remark"))


def _practice(match: Match) -> Callable[[], Play]:
    numbers = count()
    return lambda: match.unseen(next(numbers))

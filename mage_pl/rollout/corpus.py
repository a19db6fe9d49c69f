"""An environment's own text, from which a `scratch` model learns its vocabulary."""

from collections.abc import Callable, Iterator

from mage_pl.config.sections import DataConfig, ModelConfig
from mage_pl.core.chance import Chance, derive
from mage_pl.core.environment import Play, Seen, Task
from mage_pl.core.teacher import Adviser, Teacher
from mage_pl.core.trajectory import Reply
from mage_pl.rollout import scheduler, tasks
from mage_pl.rollout.meta_episode import Match
from mage_pl.rollout.participant import Ask
from mage_pl.rollout.teaching import Demonstrator

_ROUNDS, _AT_ONCE, _ENOUGH_CHARACTERS = 16, 16, 2_000_000


def texts(data: DataConfig, model: ModelConfig) -> Iterator[str]:
    """The prompts and replies of random play on training tasks. The run's seed has no part."""
    opponents, chance = data.opponents("train"), Chance(derive("vocabulary"))
    tasks.prepare(data.env, opponents, "train")
    teacher, size = model.warm_start.teacher, 0
    for number in range(_ROUNDS):
        drawn = [tasks.draw(data.env, opponents, "train", chance) for _ in range(_AT_ONCE)]
        if number % 2 and teacher:
            drawn = list(map(teacher.pose, drawn))
        matches = [Match(task, 0, model.rollout, model.memory) for task in drawn]
        listener = _Listener(matches, lambda ask, text: Reply(text), _Stumbler())
        listener.heard = []
        scheduler.report_failures(scheduler.play(listener.matches, listener))
        yield from listener.heard
        if (size := size + sum(map(len, listener.heard))) > _ENOUGH_CHARACTERS:
            return


class _Stumbler(Teacher):
    """Leaves the move to chance, unless no actions are listed."""

    def adviser(self, task: Task, practise: Callable[[], Play]) -> Adviser:
        def advise(task: Task, seen: Seen) -> str | None:
            return None if getattr(seen[-1][-1], "actions", ()) else task.env.expert(task, seen)

        return advise


class _Listener(Demonstrator):
    heard: list[str]

    def submit(self, key: int, ask: Ask) -> None:
        self.heard += [message.content for message in ask.prompt.plain()]
        self.heard += ask.legal
        super().submit(key, ask)

    def poll(self) -> list[tuple[int, Reply]]:
        ready = super().poll()
        self.heard += [reply.text for _, reply in ready]
        return ready

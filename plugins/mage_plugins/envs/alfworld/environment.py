"""ALFWorld's household tasks, on its own engine."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, get_args

from mage_pl import (
    Chance,
    ConfigError,
    Environment,
    Observation,
    Outcome,
    Play,
    Split,
    Task,
    require_positive,
    require_range,
)
from mage_pl.support import import_extra, user_path
from mage_plugins.envs.alfworld.games import games
from mage_plugins.envs.alfworld.pool import Pool, shared_pool

TaskType = Literal["pick", "look", "clean", "heat", "cool", "pick_two"]
_WIN = 10.0
_DAY = 86_400.0
_RULES = (
    "You are in a house, and have {turns} turns to complete a task. Give one command a turn, "
    "worded exactly as one that is possible where you stand."
)


@dataclass(kw_only=True)
class ALFWorld(Environment):
    """Household tasks in text, on ALFWorld's engine. Completing one pays 10.

    Args:
        path: The folder that holds `json_2.1.1`, that folder itself, or one game.
        types: The types of task, in every split.
        test_games: The folder of the test split: rooms that training has, or other rooms.
        workers: The most engine processes, on each rank.
        engine_timeout: Seconds that a worker may take for one command, once its turn has come.
        max_turns: Replies in an episode.
    """

    notes = ("won", "lost")
    takes_any_reply = True
    timeout = _DAY  # puts steps in threads; as it counts queueing too, the pool times the engine
    path: str = "data/alfworld"
    types: tuple[TaskType, ...] = get_args(TaskType)
    test_games: Literal["valid_seen", "valid_unseen"] = "valid_seen"
    workers: int = 4
    engine_timeout: float = 120.0
    max_turns: int = 10

    def __post_init__(self) -> None:
        require_positive(self, "workers", "engine_timeout", "max_turns")
        require_range(self, "engine_timeout", high=_DAY)
        if not self.types or set(self.types) - set(get_args(TaskType)):
            known = ", ".join(get_args(TaskType))
            raise ConfigError(f"types must be some of {known}; got {list(self.types)}")

    def prepare(self) -> None:
        for module in ("fast_downward", "textworld", "alfworld"):
            if not find_spec(module):  # only a worker imports them, as that has side effects
                import_extra(module, "alfworld")
        for split in get_args(Split):
            self._games(split)

    def close(self) -> None:
        self._pool.close()

    def size(self, split: Split) -> int:
        return len(self._games(split))

    def independent_unit(self, task: Task) -> Path:
        """The trials in one folder share their room, object and goal."""
        return self._game(task).parents[1]

    def rules(self, task: Task) -> str:
        return _RULES.format(turns=self.max_turns)

    def play(self, task: Task, start: Chance, luck: Chance) -> Play:
        game, done = self._game(task), list[str]()
        scene = self._pool.scene(game, done)
        text, invalid = scene.text, False
        for _ in range(self.max_turns):
            listed = tuple(command for command in scene.commands if command != "help")
            action = yield Observation(text, listed, scene.text, invalid=invalid, forfeit=0.0)
            command = action.strip().lower()
            # The engine's own answer to any other command, which changes nothing.
            text, invalid = "Nothing happens.", command not in scene.commands
            if not invalid:
                done.append(command)
                scene = self._pool.scene(game, done)
                text = scene.text
            if scene.won:
                return Outcome(f"{text}\nYou completed the task.", _WIN, True, "won")
        return Outcome(f"{text}\nYou ran out of turns.", 0.0, False, "lost", invalid)

    def expert(self, task: Task, seen: Sequence[Sequence[Observation | Outcome]]) -> str | None:
        """It follows the engine's planner, which knows where everything is."""
        return next(iter(self._pool.plan(self._game(task))[len(seen[-1]) - 1 :]), None)

    def secrets(self, task: Task, start: Chance) -> Sequence[str]:
        """Where the objects are."""
        plan = self._pool.plan(self._game(task))
        return [command.removeprefix("take ") for command in plan if command.startswith("take ")]

    @property
    def _pool(self) -> Pool:
        return shared_pool(self.workers, self.engine_timeout)

    def _games(self, split: Split) -> Sequence[Path]:
        return games(user_path(self.path).absolute(), split, tuple(self.types), self.test_games)

    def _game(self, task: Task) -> Path:
        return self._games(task.split)[task.index]

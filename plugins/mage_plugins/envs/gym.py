"""Any Gymnasium environment whose actions are text or discrete."""

import math
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import numpy

from mage_pl import (
    Chance,
    ConfigError,
    Environment,
    Observation,
    Outcome,
    Play,
    Task,
    require_positive,
    require_range,
)
from mage_pl.support import import_extra, without_markdown
from mage_plugins.envs.shared.boards import require_actions, require_sides, unpainted

_MAX_SIDE = 256


@dataclass(kw_only=True)
class Gymnasium(Environment):
    """Any Gymnasium environment with Text or Discrete actions.

    Args:
        id: Its registered id.
        kwargs: Passed to `gymnasium.make`.
        description: The rules in words, for the prompt.
        actions: A name for each discrete action, in order; empty for their numbers.
        render: Show the `ansi` rendering in place of the observation. It may show hidden state.
        success_above: An episode counts as won if it ends, and pays more than this in all.
        forfeit: The reward for running out of turns, or being truncated; null to estimate one.
        max_turns: Replies in an episode.
        reward_scale: Training multiplies rewards by this.
        timeout: Seconds that a step may take; null for no limit.
    """

    notes = ("won", "lost")
    forfeit_unknown = True
    id: str = "FrozenLake-v1"
    kwargs: dict[str, Any] = field(default_factory=dict)
    description: str = ""
    actions: tuple[str, ...] = ()
    render: bool = False
    success_above: float = 0.0
    forfeit: float | None = None
    max_turns: int = 100
    reward_scale: float = 1.0
    timeout: float | None = None

    def __post_init__(self) -> None:
        require_positive(self, "max_turns", "reward_scale", "timeout")
        require_range(self, "forfeit", low=-math.inf)
        require_sides(self.id, self.kwargs, _MAX_SIDE)
        # A checkpoint holds its config. Bridges to the older Gym take an id as `env_id`.
        if ":" in f"{self.id}{self.kwargs.get('env_id')}":
            raise ConfigError(
                "an id of the form `module:Id` would let a config import any module; "
                "register the environment in a plugin file, and give its id alone"
            )
        if "render_mode" in self.kwargs:
            raise ConfigError("set `render` in place of kwargs.render_mode")
        if len({name.strip() for name in self.actions} - {""}) < len(self.actions):
            raise ConfigError(f"actions must be distinct names, got {list(self.actions)}")

    def prepare(self) -> None:
        with closing(self._make()) as env:
            self._moves(env.action_space)
            if self.render and "ansi" not in env.metadata.get("render_modes", ()):
                raise ConfigError(f"{self.id} has no `ansi` rendering; set `render` to false")

    def rules(self, task: Task) -> str:
        return self.description.strip() or f"{self.id}. Earn as much reward as you can."

    def play(self, task: Task, start: Chance, luck: Chance) -> Play:
        with closing(self._make()) as env:
            moves = self._moves(env.action_space)
            observation, info = env.reset(seed=start.seed())
            seeding = import_extra("gymnasium.utils.seeding", "gymnasium")
            env.unwrapped.np_random = seeding.np_random(luck.seed())[0]
            reward, total, ended, cut = 0.0, 0.0, False, False
            while not (ended or cut):
                state = self._state(env, observation)
                text = f"Reward: {reward:g}\n{state}" if reward else state
                legal = _legal(moves, info)
                reply = yield Observation(text, legal, state, reward, forfeit=self.forfeit)
                while not moves and (reply := _within(env.action_space, reply)) is None:
                    text = "That is too long, too short, or has a character that is not allowed."
                    reply = yield Observation(text, (), state, invalid=True, forfeit=self.forfeit)
                observation, paid, ended, cut, info = env.step(moves.get(reply, reply))
                reward = float(paid) + ((self.forfeit or 0.0) if cut and not ended else 0.0)
                total += reward
            note = "won" if total > self.success_above else "lost"
            text = f"{self._state(env, observation)}\nYou {note}. Total reward: {total:g}"
            return Outcome(text, reward, note == "won", note, ran_out=not ended)

    def _make(self) -> Any:
        gymnasium = import_extra("gymnasium", "gymnasium")
        rendering = {"render_mode": "ansi"} if self.render else {}
        try:
            return gymnasium.make(self.id, **self.kwargs, **rendering)
        except (gymnasium.error.Error, ImportError, LookupError, TypeError, ValueError) as error:
            raise ConfigError(f"Gymnasium cannot make {self.id}: {error}") from error

    def _moves(self, space: Any) -> dict[str, int]:
        """The discrete actions by name. A text space has none."""
        spaces = import_extra("gymnasium.spaces", "gymnasium")
        if not isinstance(space, spaces.Discrete | spaces.Text):
            raise ConfigError(f"{self.id} needs Text or Discrete actions, and has {space}")
        numbers = range(space.start, space.start + space.n) if hasattr(space, "n") else ()
        require_actions(self.id, len(numbers))
        if self.actions and len(self.actions) != len(numbers):
            raise ConfigError(
                f"{self.id} has {len(numbers)} discrete actions, "
                f"and `actions` names {len(self.actions)}"
            )
        return dict(zip(self.actions or map(str, numbers), numbers, strict=True))

    def _state(self, env: Any, observation: Any) -> str:
        if not self.render:
            return unpainted(_words(observation))
        drawn = env.render()
        return unpainted(drawn.getvalue() if hasattr(drawn, "getvalue") else drawn).strip("\n")


def _within(space: Any, answer: str) -> Any:
    """As it was written, or else without Markdown; `None` if the space holds neither."""
    return next(filter(space.contains, (str(answer), without_markdown(answer))), None)


def _legal(moves: Mapping[str, int], info: Mapping[str, Any]) -> tuple[str, ...]:
    mask = info.get("action_mask", ())
    allowed = tuple(name for name, is_legal in zip(moves, mask, strict=False) if is_legal)
    return allowed or tuple(moves)


def _words(value: Any) -> str:
    """With as many digits as tell a number from all others of its type."""
    if isinstance(value, Mapping):
        return "\n".join(f"{key}: {_words(item)}" for key, item in value.items())
    if isinstance(value, numpy.ndarray) and not value.ndim:
        return _words(value[()])
    if isinstance(value, list | tuple | numpy.ndarray):
        return f"[{', '.join(map(_words, value))}]"
    if isinstance(value, float | numpy.floating):
        return str(value).removesuffix(".0")
    return _words(value.tolist()) if hasattr(value, "tolist") else str(value)

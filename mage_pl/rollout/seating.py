"""Hands a scripted opponent to an environment, and sees that it is told of the end."""

from dataclasses import replace
from typing import Any, cast

from mage_pl.core.chance import Chance
from mage_pl.core.environment import Player, Task


class Seated:
    """Stands in for a player during one episode. To the environment it is that player."""

    def __init__(self, player: Player, *, finished: bool = False) -> None:
        vars(self).update(_player=player, _state=None, _finished=finished)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._player, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._player, name, value)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._player)

    def act(self, state: Any, *args: Chance, **kwargs: Chance) -> Any:
        vars(self)["_state"] = state
        return self._player.act(state, *args, **kwargs)

    def finish(self, state: Any) -> None:
        if not self._finished:
            vars(self)["_finished"] = True
            self._player.finish(state)

    def leave(self) -> None:
        """Unless the environment has called `finish`, call it with what `act` was last given."""
        self.finish(self._state)


def facing(task: Task, player: Player | Seated) -> Task:
    """The task, with this player in its opponent's seat."""
    assert task.opponent is not None
    if player is task.opponent.player:
        return task
    return replace(task, opponent=replace(task.opponent, player=cast(Player, player)))


def wants_the_end(player: Player) -> bool:
    return getattr(player.finish, "__func__", None) is not Player.finish

"""The contract of a warm start's teacher."""

from typing import Any

from mage_pl.authoring.bench import Bench
from mage_pl.authoring.faults import Check, brief, no_global_draws, require, require_same
from mage_pl.authoring.rehearsal import Forgetful
from mage_pl.core.environment import Task
from mage_pl.core.trajectory import MetaEpisode, Reply
from mage_pl.rollout import teaching
from mage_pl.rollout.meta_episode import Match

_TASKS = 8


class TeacherChecks:
    def __init__(self, bench: Bench) -> None:
        self._bench = bench

    def checks(self) -> dict[str, Check]:
        return {
            "teaches legal moves": self._teaches,
            "same task, same moves, and no global generator": self._repeats,
        }

    def _teaches(self) -> None:
        self._first = self._lessons()
        require(bool(self._first), "it gave no move", "Have the adviser give an action as text.")

    def _repeats(self) -> None:
        with no_global_draws():
            again = self._lessons()
        mend = "Seed what it draws from `task.seed`, and keep state in the adviser."
        require_same(self._first, again, "on the same tasks", mend)

    def _lessons(self) -> list[Any]:
        bench = self._bench
        posed = list(map(bench.plugin.pose, bench.tasks(_TASKS)))
        for task in posed:
            require(isinstance(task, Task), f"`pose` gave {brief(task)}", "Return a Task.")
        matches = [Match(task, 0, bench.settings, Forgetful()) for task in posed]
        taught = []
        for meta in teaching.play(matches, lambda ask, text: Reply(text, "taught"), bench.plugin):
            require(isinstance(meta, MetaEpisode), f"play failed with {meta}", "Mend that line.")
            assert isinstance(meta, MetaEpisode)
            for turn in (turn for turn in meta.turns if turn.reply.prompt):
                wrong = f"it gave {brief(turn.reply.text)}, which is no valid move"
                require(not turn.invalid, wrong, "Give one of the last observation's `actions`.")
                taught.append(turn.reply.text)
        return taught

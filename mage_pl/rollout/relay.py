"""A responder whose weights change while meta-episodes are in play."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from mage_pl.core.trajectory import Reply
from mage_pl.rollout.model_opponents import Router
from mage_pl.rollout.participant import Ask
from mage_pl.rollout.runner import Runner, Weights


class Relay:
    """Marks each reply with the version of the weights that it began under.

    Nothing in this process may sample from the policy while that is trained. `twin` gives the
    one copy of it that is used instead.
    """

    def __init__(self, runner: Runner, twin: Callable[[], Weights]) -> None:
        self._runner, self._twin = runner, twin
        self._held = ExitStack()
        self._router: Router | None = None
        self._version = 0
        self._asked: dict[int, int] = {}  # the version of each question in flight
        self._next: tuple[int, dict[str, Any]] | None = None  # taken once none is in flight
        self._waiting: list[tuple[int, Ask]] = []

    def hand_over(self, version: int) -> None:
        """From now on, questions go to the present weights. Every rank must call this."""
        runner = self._runner
        assert runner.policy is not None
        if not runner.sampler.remote:
            self._next = version, runner.policy.snapshot()
        elif self._router:
            self._router.rest()
            runner.sampler.load(runner.policy)
            self._version = version
        else:
            self._open(runner, version)

    def submit(self, key: int, ask: Ask) -> None:
        if self._next or not self._router:
            self._waiting.append((key, ask))
        else:
            self._asked[key] = self._version
            self._router.submit(key, ask)

    def poll(self) -> list[tuple[int, Reply]]:
        if self._next and not self._asked:
            (version, weights), self._next = self._next, None
            self._held.close()
            self._twin().take(weights)
            self._open(self._beside(), version)
            waiting, self._waiting = self._waiting, []
            for key, ask in waiting:
                self.submit(key, ask)
        assert self._router is not None
        replies = self._router.poll()
        return [(key, replace(reply, version=self._asked.pop(key))) for key, reply in replies]

    def close(self) -> None:
        self._router, self._next, self._asked, self._waiting = None, None, {}, []
        self._held.close()

    def _beside(self) -> Runner:
        return replace(self._runner, policy=self._twin())

    def _open(self, runner: Runner, version: int) -> None:
        agent = self._held.enter_context(runner.alone(runner.settings.temperature))
        self._router, self._version = Router(agent, self._beside), version
        self._held.callback(self._router.close)

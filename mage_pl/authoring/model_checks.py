"""The contracts of memories, objectives and samplers."""

import math
import pickle
import time
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

from mage_pl.authoring.bench import Bench
from mage_pl.authoring.faults import (
    Check,
    Fault,
    Skip,
    brief,
    no_global_draws,
    require,
    require_numbers,
    require_same,
)
from mage_pl.authoring.rehearsal import Rehearsal, perform
from mage_pl.core.errors import cause
from mage_pl.core.messages import Completion, Message, Request
from mage_pl.core.plugins import Memory
from mage_pl.core.settings import PolicySettings
from mage_pl.core.trajectory import Episode, Memo, MetaEpisode
from mage_pl.rollout.prompts import Prompt

_TASKS = 8
_SECONDS_TO_REPLY = 120


class MemoryChecks:
    def __init__(self, bench: Bench) -> None:
        self._bench, self._settings = bench, replace(bench.settings, episodes=3)

    def checks(self) -> dict[str, Check]:
        return {
            "recalls a list of memos": self._recalls,
            "same episodes, same prompts, and no global generator": self._repeats,
            "meta-episodes in play share no state": self._interleaves,
            "what it keeps can pass between ranks": self._pickles,
        }

    def _recalls(self) -> None:
        self._bench.plugin.prepare()
        self._tasks = self._bench.tasks(_TASKS)
        self._first = self._play(together=False)

    def _repeats(self) -> None:
        with no_global_draws():
            self._require_as_at_first(self._play(together=False), "in a second run")

    def _interleaves(self) -> None:
        self._require_as_at_first(self._play(together=True), "with meta-episodes played at once")

    def _pickles(self) -> None:
        try:
            pickle.dumps([e.kept for rehearsal in self._first for e in rehearsal.meta.episodes])
        except Exception as error:
            raise Fault(f"Episode.kept: {cause(error)}", "Keep only plain data there.") from error

    def _play(self, *, together: bool) -> list[Rehearsal]:
        rehearsals = [Rehearsal(task) for task in self._tasks]
        for batch in [rehearsals] if together else [[one] for one in rehearsals]:
            memory: Any = _Recalling(self._bench.plugin)
            perform(batch, self._settings, memory)
        return rehearsals

    def _require_as_at_first(self, again: list[Rehearsal], when: str) -> None:
        first, second = (
            [[p.split("\n") for p in r.prompts] for r in run] for run in (self._first, again)
        )
        mend = (
            "Build memos from `episodes` alone. One instance serves every meta-episode: "
            "keep results in `Episode.kept`, not on `self`."
        )
        require_same(first, second, when, mend)


@dataclass
class _Recalling:
    """A memory whose memos are checked."""

    memory: Memory

    def __getattr__(self, name: str) -> Any:
        return getattr(self.memory, name)

    def recall(self, episodes: Sequence[Episode]) -> Any:
        return _required_memos(self.memory.recall(episodes), "recall")

    def retrieve(self, episodes: Sequence[Episode], observation: str) -> Any:
        found = self.memory.retrieve(episodes, observation)
        return None if found is None else _required_memos(found, "retrieve")


def _required_memos(memos: Any, method: str) -> Any:
    require(
        isinstance(memos, list | tuple)
        and all(isinstance(memo, Memo) for memo in memos)
        and all(isinstance(text, str) for m in memos for text in (m.title, m.text))
        and all(isinstance(said, Message) for memo in memos for said in memo.dialogue),
        f"`{method}` gave {brief(memos)}",
        "Return a list of Memo(title, text), both strings. A `dialogue` holds Messages.",
    )
    return memos


class ObjectiveChecks:
    def __init__(self, bench: Bench) -> None:
        self._bench = bench

    def checks(self) -> dict[str, Check]:
        return {
            "gives a finite score for each episode, and a return for each turn": self._scores,
            "same episodes, same values, and no global generator": self._repeats,
        }

    def _scores(self) -> None:
        self._metas: list[MetaEpisode] = []
        for episodes in (1, 2, 4):
            rehearsals = [Rehearsal(task) for task in self._bench.tasks(_TASKS)]
            settings = replace(self._bench.settings, episodes=episodes)
            perform(rehearsals, settings, self._bench.parts[Memory])
            self._metas += [rehearsal.meta for rehearsal in rehearsals]
        self._before = [deepcopy([meta.episodes, meta.turns]) for meta in self._metas]
        self._first = [self._values(meta) for meta in self._metas]

    def _repeats(self) -> None:
        after = [[meta.episodes, meta.turns] for meta in self._metas]
        mend = "Compute from the arguments alone, and change none of them."
        require_same(self._before, after, "once it was scored", mend)
        with no_global_draws():
            again = [self._values(meta) for meta in reversed(self._metas)]
        require_same(self._first, again[::-1], "scored a second time", mend)

    def _values(self, meta: MetaEpisode) -> list[list[float]]:
        scores = self._bench.plugin.scores(meta.episodes)
        require_numbers(scores, len(meta.episodes), "`scores`", "episode")
        returns = self._bench.plugin.returns(meta, scores)
        require_numbers(returns, len(meta.turns), "`returns`", "turn, reflections included")
        return [list(scores), list(returns)]


class SamplerChecks:
    """These load the model of the config, unless the sampler plays one of its own."""

    def __init__(self, bench: Bench) -> None:
        self._bench, self._sampler, self._policy = bench, bench.plugin, None

    def checks(self) -> dict[str, Check]:
        return {
            "answers each request once, within its limits": self._answers,
            "same seed, same reply, in any order": self._repeats,
        }

    def _answers(self) -> None:
        settings = self._bench.config.model.policy
        self._sampler.check(settings)
        texts = ["Name a card.", "Name a card.", "Check or bet?", "Fold or call?"]
        self._requests = [
            Request(n, (), n, 4, messages=(Message("user", text),)) for n, text in enumerate(texts)
        ]
        if not self._sampler.text_only:
            self._load(settings)
        self._first = self._sample(self._requests)
        for request, done in zip(self._requests, self._first, strict=True):
            require(
                done.finish in ("stop", "length") and isinstance(done.text, str),
                f"it answered {brief(done)}",
                'Set `finish` to "stop" or "length", and `text` to a string.',
            )
            if not self._sampler.text_only:
                _require_tokens(request, done)

    def _load(self, settings: PolicySettings) -> None:
        from mage_pl.model import loading
        from mage_pl.model.policy import Policy

        policy: Any = Policy(loading.find(settings), self._bench.settings)
        self._policy, chat = policy, policy.chat
        for n, request in enumerate(self._requests):
            ids = chat.prompt(Prompt("", (), request.messages[0].content)).ids
            choices = chat.choices(("check", "bet")) if n % 2 else ()
            limit = max(map(len, choices), default=request.max_tokens)
            self._requests[n] = Request(n, ids, request.seed, limit, chat.stop, choices)

    def _repeats(self) -> None:
        if self._sampler.text_only:
            raise Skip("a server's own model may vary")
        again = [done.ids for done in self._sample(self._requests[::-1])]
        mend = "Draw each reply from its own `request.seed`."
        require_same([done.ids for done in self._first], again, "with the requests reversed", mend)

    def _sample(self, requests: Sequence[Request]) -> list[Completion]:
        done: list[Completion] = []
        try:
            self._sampler.load(self._policy)
            for request in requests:
                self._sampler.submit(request)
            deadline = time.monotonic() + _SECONDS_TO_REPLY
            while len(done) < len(requests) and time.monotonic() < deadline:
                done += self._sampler.poll()
        finally:
            self._sampler.unload()
        keys = sorted(completion.key for completion in done)
        require(
            keys == sorted(request.key for request in requests),
            f"`poll` gave the keys {keys} for {len(requests)} requests",
            "Return each request's Completion once, with the request's key.",
        )
        return sorted(done, key=lambda completion: completion.key)


def _require_tokens(request: Request, done: Completion) -> None:
    require(
        isinstance(done.ids, tuple) and 0 < len(done.ids) <= request.max_tokens,
        f"it gave the ids {brief(done.ids)} for max_tokens {request.max_tokens}",
        "Give a tuple of the sampled ids, the stop token included, and no more than the limit.",
    )
    require_numbers(done.logprobs, len(done.ids), "`logprobs`", "token")
    require(
        math.exp(max(done.logprobs)) < 1.001,
        f"`logprobs` is {brief(done.logprobs)}",
        "Give log-probabilities, not logits or probabilities.",
    )
    require(
        not request.choices or done.ids in request.choices,
        f"it gave {brief(done.ids)} for the choices {brief(request.choices)}",
        "With `choices`, allow only the tokens that continue one of them.",
    )
    require(
        (done.finish == "stop") == (done.ids[-1] in request.stop),
        f"`finish` is '{done.finish}' for the ids {brief(done.ids)}",
        'Say "stop" exactly when the last id is in `request.stop`.',
    )

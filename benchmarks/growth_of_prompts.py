"""What it costs to build prompts, for each memory: all of a rollout but the model.

A sampler that answers at once stands in for the policy, and random vectors for the embedding model.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy

import mage_pl
from mage_pl import Chance, Completion, Episode, Memo, Memory, Observation, Outcome, Play, Task
from mage_pl.model import scratch
from mage_pl.rollout import scheduler
from mage_pl.rollout.chat import Chat
from mage_pl.rollout.meta_episode import Match
from mage_pl.rollout.responders import ModelResponder
from mage_pl.support import derive
from mage_plugins.retrieval import embedder

_MEMORIES = "none", "reflections", "transcripts", "both", "chat", "a_mem", "memento"
_USUAL = {"episodes": 20, "turns": 2, "words": 2, "limit": 256}
_TENFOLD = {
    "episodes": {"episodes": 200},
    "turns": {"turns": 20},
    "prompt": {"words": 20, "limit": 2560},
}


@dataclass
class Walk(mage_pl.Environment):
    """No two observations are alike."""

    max_turns: int = 1
    words: int = 1

    def rules(self, task: Task) -> str:
        return "Walk on. " * self.words

    def play(self, task: Task, start: Chance, luck: Chance) -> Play:
        for _ in range(self.max_turns):
            yield Observation(f"{luck.seed() % 10**4} " * self.words)
        return Outcome("Over.", 0.0, False)


@dataclass
class Diary(Memory):
    """Far more memos than a prompt holds."""

    memos: list[Memo]

    def recall(self, episodes: Sequence[Episode]) -> list[Memo]:
        return self.memos


class Instant(mage_pl.Sampler):
    def load(self, policy: Any) -> None:
        self.tokens, self._done = 0, list[Completion]()

    def submit(self, request: mage_pl.Request) -> None:
        self.tokens += len(request.prompt)
        self._done.append(Completion(request.key, (70, 78), (0.0, 0.0), "length"))

    def poll(self) -> list[Completion]:
        done, self._done = self._done, []
        return done


def cost(memory: Memory, episodes: int, turns: int, words: int, limit: int) -> float:
    """Microseconds of CPU for each token of the prompts that were sent."""
    chat, sampler = Chat(scratch.tokenizer(mage_pl.ScratchSettings()), {}, [], limit), Instant()
    sampler.load(None)
    plain = mage_pl.ReplySettings(format="plain")
    settings = mage_pl.RolloutSettings(episodes=episodes, action=plain, reflection=plain)
    match = Match(Task(Walk(turns, words), 0), 0, settings, memory)
    start = time.process_time()
    scheduler.report_failures(scheduler.play([match], ModelResponder(chat, sampler, 1.0)))
    return (time.process_time() - start) * 1e6 / sampler.tokens


def _vector(text: str, **options: Any) -> Any:
    return numpy.random.default_rng(derive(0, text)).standard_normal(384, numpy.float32)


def main() -> None:
    print("| Microseconds a prompt token | as it is |", *(f"10 x {size} |" for size in _TENFOLD))
    print("|---" * (len(_TENFOLD) + 2) + "|")
    model = SimpleNamespace(encode=_vector)
    with patch.object(embedder, "load", lambda name: model), patch("mage_pl.rollout.chat.log"):
        for name in _MEMORIES:
            memory = mage_pl.plugin(Memory, name)
            costs = (cost(memory, **_USUAL | sizes) for sizes in ({}, *_TENFOLD.values()))
            print(f"| {name} |", *(f"{each:.1f} |" for each in costs), flush=True)
    diaries = {n: Diary([Memo(f"Day {d}", "It rained.") for d in range(n)]) for n in (100, 1000)}
    print("The same, by memos:", {n: round(cost(d, **_USUAL), 1) for n, d in diaries.items()})


if __name__ == "__main__":
    main()

"""The user's own prompts, scored by their own reward functions."""

import hashlib
import json
import logging
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any

from mage_pl import (
    Chance,
    ConfigError,
    Environment,
    Message,
    Observation,
    Outcome,
    Play,
    Split,
    Task,
    require_positive,
    require_range,
)
from mage_pl.support import user_path
from mage_plugins.envs.dataset.rewards import Reward
from mage_plugins.envs.dataset.rows import Example, from_file, from_python
from mage_plugins.envs.maths import answers
from mage_plugins.envs.shared import splits
from mage_plugins.envs.shared.hints import hint
from mage_plugins.envs.shared.unusable import Fits, fitting

log = logging.getLogger(__name__)
_ASYNC_SECONDS = 600.0
Splits = dict[Split, list[Example]]


@dataclass(kw_only=True)
class Dataset(Environment):
    """Your own prompts, scored by reward functions with TRL's signature.

    Args:
        path: One table, or a folder of tables named for their splits.
        rows: From Python, in place of `path`: a `datasets.Dataset`, a list of dicts, or a mapping
            from splits to either.
        rewards: Functions, or their names in a file under `plugins`.
        reward_weights: One for each function; null gives each 1.
        success_at: An episode is won if the first function gives at least this.
        prompt_column: A text, or a list of messages.
        solution_column: A worked solution, from which hints are cut.
        held_out: The share of the prompts for each of validation and test, where it has no file.
        split_seed: Fixes which prompts those are.
        test_only: Every row is a test row, for a panel.
        reward_seconds: The most that one reply's rewards may take. With it, they run in threads.
            Null is no limit, or 600 if a function is `async`.
        reward_scale: Training multiplies rewards by this.
    """

    max_turns = 1
    notes = ("won", "lost")
    takes_any_reply = True
    gives_hints = True
    reply_format = "bare"

    path: str | None = None
    rows: Any = field(default=None, repr=False)
    rewards: list[str | Callable[..., Any]] = field(default_factory=lambda: ["exact_match"])
    reward_weights: list[float] | None = None
    success_at: float = 1.0
    prompt_column: str = "prompt"
    solution_column: str = "solution"
    held_out: float = 0.1
    split_seed: int = 0
    test_only: bool = False
    reward_seconds: float | None = None
    reward_scale: float = 1.0

    def __post_init__(self) -> None:
        require_positive(self, "held_out", "reward_seconds", "reward_scale")
        require_range(self, "held_out", high=0.4)
        weights = [1.0] * len(self.rewards) if self.reward_weights is None else self.reward_weights
        if not self.rewards or len(weights) != len(self.rewards):
            raise ConfigError(
                "give at least one of `rewards`, and one of `reward_weights` for each"
            )
        if not all(map(math.isfinite, weights)):
            raise ConfigError(f"reward_weights must be finite, got {weights}")
        self._weights, self._state = weights, SimpleNamespace(global_step=0, max_steps=0)
        self._fits: Fits | None = None

    def prepare(self) -> None:
        for reward in self._rewards.values():
            reward.check(self._columns)
        is_async = any(reward.is_async for reward in self._rewards.values())
        self.timeout = self.reward_seconds or (_ASYNC_SECONDS if is_async else None)

    def size(self, split: Split) -> int:
        return len(self._splits[split])

    def keep_fitting(self, fits: Fits) -> None:
        self._fits, self._splits = fits, fitting(self._loaded, fits)

    def independent_unit(self, task: Task) -> str:
        return self._example(task).key

    def at_step(self, step: int, max_steps: int) -> None:
        self._state = SimpleNamespace(global_step=step, max_steps=max_steps)

    def rows_digest(self) -> str:
        """Tells rows from Python apart, as a run tells files apart by their content."""
        if self.rows is None:
            return ""
        content = [[(one.prompt, one.columns) for one in split] for split in self._loaded.values()]
        return hashlib.sha256(json.dumps(content, default=lambda _: None).encode()).hexdigest()

    def opening_messages(self, task: Task) -> Sequence[Message]:
        return self._example(task).messages[:-1]

    def rules(self, task: Task) -> str:
        return ""

    def play(self, task: Task, start: Chance, luck: Chance) -> Play:
        example = self._example(task)
        action = yield Observation(example.messages[-1].content + self._hint(task), forfeit=0.0)
        metrics: dict[str, float] = {}
        scores = {
            name: reward(example.place, self._keywords(example, action, metrics))
            for name, reward in self._rewards.items()
        }
        values = [value for value, _ in scores.values()]
        total = math.fsum(w * (v or 0.0) for w, v in zip(self._weights, values, strict=True))
        metrics |= {f"rewards/{n}": v for n, (v, _) in scores.items() if v is not None}
        won = next((value >= self.success_at for value in values if value is not None), False)
        told = [f"Your reward is {total:.4g}.", *(said for _, said in scores.values() if said)]
        return Outcome("\n".join(told), total, won, "won" if won else "lost", metrics=metrics)

    def expert(self, task: Task, seen: Sequence[Sequence[Observation | Outcome]]) -> str | None:
        example = self._example(task)
        return example.column(self.solution_column) or example.column("answer") or None

    def _keywords(self, example: Example, action: str, metrics: dict[str, float]) -> dict[str, Any]:
        """A batch of one. A function may change what it is given, and no other notices."""
        reply = getattr(action, "reply", action)
        is_chat = not isinstance(example.prompt, str)
        cells = {name: example.columns.get(name) for name in self._columns}
        cells |= {
            "prompts": example.prompt,
            "completions": [{"role": "assistant", "content": reply}] if is_chat else reply,
            "completion_ids": list(getattr(action, "ids", ())),
        }
        return {name: [cell] for name, cell in deepcopy(cells).items()} | {
            "trainer_state": self._state,
            "log_metric": lambda name, value: metrics.update({name: float(value)}),
            "log_extra": lambda column, values: None,
        }

    def _hint(self, task: Task) -> str:
        if not task.hint:
            return ""
        if not any(example.column(self.solution_column) for example in self._splits[task.split]):
            raise ConfigError(
                f"hints need worked solutions, and no row has a `{self.solution_column}`; "
                "set data.env.solution_column"
            )
        example = self._example(task)
        solution = example.column(self.solution_column)
        most = len(answers.before_answer(solution, example.column("answer")))
        return hint(
            example.text, solution[: min(math.floor(task.hint * len(solution)), most)], self._fits
        )

    def _example(self, task: Task) -> Example:
        return self._splits[task.split][task.index]

    @cached_property
    def _rewards(self) -> dict[str, Reward]:
        """Found only now: a checkpoint names the functions, and holds no code."""
        found, counts = {}, Counter[str]()
        for reward in map(Reward, self.rewards):
            counts[reward.name] += 1
            found[reward.name + f"_{counts[reward.name]}" * (counts[reward.name] > 1)] = reward
        return found

    @cached_property
    def _columns(self) -> list[str]:
        examples = (example for split in self._loaded.values() for example in split)
        return list({name: None for example in examples for name in example.columns})

    @cached_property
    def _splits(self) -> Splits:
        return self._loaded

    @cached_property
    def _loaded(self) -> Splits:
        found: Splits = {"train": [], "validation": [], "test": []}
        if self.rows is None:
            path = user_path(self.path or "").absolute()
            if not (self.path and (files := splits.tables(path, test_only=self.test_only))):
                raise ConfigError(
                    f"no data set at {self.path or 'data.env.path'}: name a JSON Lines, JSON, CSV "
                    "or Parquet file with a column of prompts, or a folder of them"
                )
            read = partial(from_file, prompt_column=self.prompt_column)
            if self.test_only:
                return found | {"test": [example for file in files for example in read(file)]}
            found = splits.divided(path, files, read, self.held_out, self.split_seed)
        else:
            named = self.rows if isinstance(self.rows, Mapping) else {"": self.rows}
            for name, records in named.items():
                split = "test" if self.test_only else splits.split_called(str(name))
                place = f"rows[{name!r}]" if name else "rows"
                found[split] += from_python(records, place, self.prompt_column)
            found = splits.with_held_out("rows", found, self.held_out, self.split_seed)
        if found["train"] and not found["validation"]:
            log.warning("Too few prompts differ to hold any out: validation plays training's")
            found["validation"] = found["train"]
        return found

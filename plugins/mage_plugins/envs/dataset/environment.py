"""The user's own prompts, scored by their own reward functions."""

import hashlib
import json
import logging
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from mage_pl import (
    Action,
    Chance,
    ConfigError,
    Environment,
    Message,
    Observation,
    Outcome,
    Play,
    Split,
    Task,
    Tool,
    require_positive,
    require_range,
)
from mage_pl.support import MAX_CALLS, Toolbox, awaited, unknown, user_path
from mage_plugins.envs.dataset import tools as tooling
from mage_plugins.envs.dataset.completion import Completion
from mage_plugins.envs.dataset.mcp_servers import McpServer
from mage_plugins.envs.dataset.rewards import Reward, is_async
from mage_plugins.envs.dataset.rows import Example, from_file, from_python, in_packs
from mage_plugins.envs.dataset.search import Corpus
from mage_plugins.envs.maths import answers
from mage_plugins.envs.shared import splits
from mage_plugins.envs.shared.hints import hint
from mage_plugins.envs.shared.unusable import Fits, fitting

log = logging.getLogger(__name__)
_NO_ROW = Example("its task", [{"role": "user", "content": ""}], (Message("user", ""),), {})
_ASYNC_SECONDS = 600.0
Named = str | Callable[..., Any]
Splits = dict[Split, list[Example]]


@dataclass(kw_only=True)
class Dataset(Environment):
    """Your own prompts, scored by reward functions with TRL's signature.

    Args:
        path: One table, or a folder of tables named for their splits.
        rows: From Python, in place of `path`: a `datasets.Dataset`, a list of dicts, or a mapping
            from splits to either.
        rewards: Functions, or their names in a file under `plugins`. Null is `exact_match`, or
            none if the `environment_factory` gives the reward.
        reward_weights: One for each function; null gives each 1.
        success_at: An episode is won if the first function gives at least this.
        prompt_column: A text, or a list of messages.
        solution_column: A worked solution, from which hints are cut.
        pack_column: Rows with one value here form packs, lie in one split, and count as one task.
        held_out: The share of the prompts for each of validation and test, where it has no file.
        split_seed: Fixes which prompts those are.
        test_only: Every row is a test row, for a panel.
        reward_seconds: The most that one reply's rewards may take. With it, they run in threads.
            Null is no limit, or 600 if a function is `async`.
        reward_scale: Training multiplies rewards by this.
        tools: Functions that the agent may call, or their names; `search` is built in.
        corpus: What `search` searches.
        mcp: Servers whose tools it may call.
        environment_factory: A class whose methods are tools, as in TRL; or one for each value of
            the column `environment`.
        tool_rounds: The most replies that may call tools in an episode.
        tool_seconds: The most that one call may take.
        tool_characters: The results of one reply's calls are cut to this, together.
    """

    notes = ("won", "lost")
    takes_any_reply = True
    gives_hints = True
    reply_format = "bare"
    reaches_out = ("mcp",)

    path: str | None = None
    rows: Any = field(default=None, repr=False)
    rewards: list[Named] | None = None
    reward_weights: list[float] | None = None
    success_at: float = 1.0
    prompt_column: str = "prompt"
    solution_column: str = "solution"
    held_out: float = 0.1
    split_seed: int = 0
    test_only: bool = False
    reward_seconds: float | None = None
    reward_scale: float = 1.0
    tools: list[Named] = field(default_factory=list)
    corpus: Corpus | None = None
    mcp: list[McpServer] = field(default_factory=list)
    environment_factory: Named | dict[str, Named] | None = None
    tool_rounds: int = 4
    tool_seconds: float = 30.0
    tool_characters: int = 4000
    pack_column: str | None = None

    def __post_init__(self) -> None:
        require_positive(self, "held_out", "reward_seconds", "reward_scale")
        require_range(self, "held_out", high=0.4)
        require_positive(self, "tool_rounds", "tool_seconds", "tool_characters")
        default = [] if self.environment_factory else ["exact_match"]
        self._named = default if self.rewards is None else self.rewards
        weights = [1.0] * len(self._named) if self.reward_weights is None else self.reward_weights
        if not (self._named or self.environment_factory) or len(weights) != len(self._named):
            raise ConfigError(
                "give at least one of `rewards`, and one of `reward_weights` for each"
            )
        if not all(map(math.isfinite, weights)):
            raise ConfigError(f"reward_weights must be finite, got {weights}")
        self._weights, self._state = weights, SimpleNamespace(global_step=0, max_steps=0)
        self._fits: Fits | None = None
        self._packs: dict[Split, dict[str, list[int]]] = {}
        self._has_tools = bool(self.tools or self.mcp or self.environment_factory)
        self.max_turns = 1 + self.tool_rounds * self._has_tools

    def prepare(self) -> None:
        factories = self._factories.values()
        for reward in self._rewards.values():
            reward.check([*self._columns, *["environments"] * bool(factories)])
        for factory in factories:
            factory.check(list(self._row(_NO_ROW)))
            if not (self._rewards or factory.rewards):
                raise ConfigError(f"give `rewards`, or give `{factory.name}` a `get_reward`")
        for tools in map(self._offered, [None, *factories]):
            tooling.require_distinct(tools)
        if isinstance(self.environment_factory, dict):
            for example in (example for split in self._loaded.values() for example in split):
                self._factory(example)
        waits = any(reward.is_async for reward in self._rewards.values()) or bool(self.mcp)
        waits = waits or any(factory.is_async for factory in factories)
        waits = waits or any(is_async(function) for _, function in self._shared)
        self.timeout = self.reward_seconds or (_ASYNC_SECONDS if waits else None)
        if self.timeout and self._has_tools:
            self.timeout += MAX_CALLS * self.tool_seconds

    def close(self) -> None:
        for server in self.mcp:
            server.close()

    def size(self, split: Split) -> int | None:
        return None if self._draws_its_own else len(self._splits[split])

    def keep_fitting(self, fits: Fits) -> None:
        self._fits, self._splits, self._packs = fits, fitting(self._loaded, fits), {}

    def independent_unit(self, task: Task) -> str:
        return str(task.seed) if self._draws_its_own else self._example(task).key

    def pack_mates(self, task: Task) -> Sequence[int]:
        if not self.pack_column:
            return super().pack_mates(task)
        if task.split not in self._packs:
            packs = defaultdict(list)
            for index, example in enumerate(self._splits[task.split]):
                packs[example.pack].append(index)
            self._packs[task.split] = packs
        return self._packs[task.split][self._example(task).pack]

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

    def offered_tools(self, task: Task) -> list[Tool]:
        return self._offered(self._factory(self._example(task)))

    def play(self, task: Task, start: Chance, luck: Chance) -> Play:
        example, completion = self._example(task), Completion()
        functions = {tool.name: function for tool, function in self._shared}
        own, added = None, ""
        if factory := self._factory(example):
            own, added = factory.take(self._row(example), start.seed())
            functions |= {tool.name: getattr(own, tool.name) for tool in factory.tools}
        toolbox = Toolbox(functions, self.tool_seconds, self.tool_characters)
        shown = self._hint(task)
        seen = Observation(example.messages[-1].content + added + shown, forfeit=0.0, hint=shown)
        for rounds_left in reversed(range(self.max_turns)):
            sent = yield seen
            completion.add_reply(action := sent if isinstance(sent, Action) else Action(sent))
            if not (action.calls.each and rounds_left):
                break
            completion.add_results(action, seen := toolbox.answer(action.calls))
            if self._fits and not self._fits(f"{example.text}{added}{completion.messages}"):
                break
        metrics = {"tools/calls": float(toolbox.calls), "tools/errors": toolbox.errors}
        outcome = self._scored(example, completion, own, metrics if self._has_tools else {})
        if factory and not toolbox.late:  # else a call may still be at work in it
            factory.give_back(own)
        return outcome

    def _scored(
        self, example: Example, completion: Completion, own: Any, metrics: dict[str, float]
    ) -> Outcome:
        extra = {} if own is None else {"environments": [own]}
        scores = {
            name: reward(example.place, self._keywords(example, completion, metrics) | extra)
            for name, reward in self._rewards.items()
        }
        if hasattr(own, "get_reward"):
            earned = Reward(lambda: [awaited(own.get_reward())], name := type(own).__name__)
            scores[name] = earned(example.place, {})
        values = [value for value, _ in scores.values()]
        total = math.fsum(w * (v or 0.0) for w, v in zip([*self._weights, 1], values, strict=False))
        metrics |= {f"rewards/{n}": v for n, (v, _) in scores.items() if v is not None}
        won = next((value >= self.success_at for value in values if value is not None), False)
        told = [f"Your reward is {total:.4g}.", *(said for _, said in scores.values() if said)]
        return Outcome("\n".join(told), total, won, "won" if won else "lost", metrics=metrics)

    def expert(self, task: Task, seen: Sequence[Sequence[Observation | Outcome]]) -> str | None:
        example = self._example(task)
        return example.column(self.solution_column) or example.column("answer") or None

    def _keywords(
        self, example: Example, completion: Completion, metrics: dict[str, float]
    ) -> dict[str, Any]:
        """A batch of one. A function may change what it is given, and no other notices."""
        cells = {name: example.columns.get(name) for name in self._columns}
        cells |= {
            "prompts": example.prompt,
            "completions": completion.last
            if isinstance(example.prompt, str)
            else completion.messages,
            "completion_ids": completion.ids,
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

    def _row(self, example: Example) -> dict[str, Any]:
        """For an environment's `reset`."""
        several = isinstance(self.environment_factory, dict)
        names = (name for name in self._columns if not (several and name == "environment"))
        return deepcopy({"prompt": example.prompt} | {n: example.columns.get(n) for n in names})

    def _factory(self, example: Example) -> tooling.Factory | None:
        if not isinstance(self.environment_factory, dict):
            return self._factories.get("")
        if (name := example.column("environment")) not in self._factories:
            raise ConfigError(f"{example.place}: {unknown('`environment`', name, self._factories)}")
        return self._factories[name]

    def _offered(self, factory: tooling.Factory | None) -> list[Tool]:
        return [tool for tool, _ in self._shared] + (factory.tools if factory else [])

    @property
    def _draws_its_own(self) -> bool:
        """With no rows, each task is what an environment's `reset` draws."""
        return bool(self.environment_factory) and self.path is None and self.rows is None

    @cached_property
    def _shared(self) -> list[tuple[Tool, Callable[..., Any]]]:
        return tooling.gathered(self.tools, self.corpus, self.mcp, self.tool_seconds)

    @cached_property
    def _factories(self) -> dict[str, tooling.Factory]:
        given = self.environment_factory or {}
        named = given if isinstance(given, dict) else {"": given}
        return {name: tooling.Factory(each) for name, each in named.items()}

    @cached_property
    def _rewards(self) -> dict[str, Reward]:
        """Found only now: a checkpoint names the functions, and holds no code."""
        found, counts = {}, Counter[str]()
        for reward in map(Reward, self._named):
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
        if self._draws_its_own:
            return {split: [_NO_ROW] for split in found}
        if self.rows is None:
            path = user_path(self.path or "").absolute()
            if not (self.path and (files := splits.tables(path, test_only=self.test_only))):
                raise ConfigError(
                    f"no data set at {self.path or 'data.env.path'}: name a JSON Lines, JSON, CSV "
                    "or Parquet file with a column of prompts, or a folder of them"
                )

            def read(file: Path) -> list[Example]:
                return in_packs(from_file(file, self.prompt_column), self.pack_column)

            if self.test_only:
                return found | {"test": [example for file in files for example in read(file)]}
            found = splits.divided(path, files, read, self.held_out, self.split_seed)
        else:
            named = self.rows if isinstance(self.rows, Mapping) else {"": self.rows}
            for name, records in named.items():
                split = "test" if self.test_only else splits.split_called(str(name))
                place = f"rows[{name!r}]" if name else "rows"
                examples = from_python(records, place, self.prompt_column)
                found[split] += in_packs(examples, self.pack_column)
            found = splits.with_held_out("rows", found, self.held_out, self.split_seed)
        if found["train"] and not found["validation"]:
            log.warning("Too few prompts differ to hold any out: validation plays training's")
            found["validation"] = found["train"]
        return found

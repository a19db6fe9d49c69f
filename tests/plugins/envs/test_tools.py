import asyncio
import json
import random
import sqlite3
import sys
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import psutil
import pytest
import torch
from helpers import Scripted, play_one, read_rollouts
from playing import saying
from runs import scalars

from mage_pl import Agent, ConfigError, RolloutSettings, Task
from mage_pl.rollout import responders
from mage_pl.rollout.meta_episode import Match
from mage_plugins.envs.dataset.environment import Dataset
from mage_plugins.envs.dataset.mcp_servers import McpServer
from mage_plugins.envs.dataset.search import Corpus
from mage_plugins.memories import NoMemory

ROWS = [{"prompt": [{"role": "user", "content": "2 + 3?"}], "answer": "5"}]
ONCE = RolloutSettings(episodes=1)


def add(a: int, b: int) -> int:
    """Add.

    Args:
        a: One.
        b: Another.
    """
    return a + b


def call(name, **arguments):
    return f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>"


def ready(**fields):
    env = Dataset(**{"rows": ROWS, "test_only": True} | fields)
    env.prepare()
    return env


def results(env, *replies):
    """What the agent was told after each reply."""
    meta = play_one(env, saying(*replies, "5"), ONCE, split="test")
    assert not isinstance(meta, str), meta
    return [step.observation for step in meta.episodes[0].steps[1:]]


def test_a_result_is_in_the_next_prompt_and_reward_functions_see_what_trls_do():
    seen = []
    env = ready(tools=[add], rewards=[lambda completions: seen.extend(completions) or [1]])
    agent = Scripted(saying("So. " + call("add", a=2, b=3), "5"))
    (meta,) = agent.play([Match(Task(env, 0, "test"), 0, ONCE, NoMemory())])
    first, second = (ask.prompt.plain() for ask in agent.asked)
    assert first[0].role == "system" and '"description": "Another."' in first[0].content
    assert second[:2] == first and [(m.role, m.content) for m in second[2:]] == [
        ("assistant", "So.\n" + call("add", a=2, b=3)),
        ("user", "<tool_response>5</tool_response>"),
    ]
    made = {"type": "function", "function": {"name": "add", "arguments": {"a": 2, "b": 3}}}
    assert seen == [
        [
            {"role": "assistant", "content": "So.", "tool_calls": [made]},
            {"role": "tool", "name": "add", "content": "5"},
            {"role": "assistant", "content": "5"},
        ]
    ]
    assert meta.episodes[0].metrics["tools/calls"] == 1
    assert 'You: add({"a": 2, "b": 3})\n5\nYou: 5' in meta.episodes[0].transcript


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        (call("ad", a=1, b=2), "did you mean 'add'"),
        (call("add", a=1), "missing 1 required"),
        (call("add", a=1, b="x"), "unsupported operand"),
        ('<tool_call>{"name": "add", "argu', "cannot be read"),
        ("<tool_call>[1]</tool_call>", "cannot be read"),
        (f"<tool_call>{'[' * 100_000}</tool_call>", "cannot be read"),
        (call("add", a=1, b=1) * 9, "2\n{'error': 'one reply may make 8 calls'}"),
        (call("add", a="x" * 5000, b="\ud800"), "x" * 4000 + "..."),
    ],
    ids=range(8),
)
def test_what_goes_wrong_is_told_to_the_model(reply, told):
    assert told in results(ready(tools=[add]), reply)[0]


def test_a_call_within_a_thought_is_not_made_and_rounds_are_limited():
    env, one = ready(tools=[add], tool_rounds=2), call("add", a=2, b=3)
    assert results(env, f"<think>{one}</think>5") == []
    meta = play_one(env, lambda ask: one, ONCE, split="test")
    assert len(meta.turns) == 3 and meta.episodes[0].metrics["tools/calls"] == 2
    env.keep_fitting(lambda text: len(text) < 50)  # a result that overflows ends the episode
    assert len(play_one(env, lambda ask: one, ONCE, split="test").turns) == 1


@pytest.mark.parametrize("kind", ["busy", "async", "in a thread"])
def test_a_call_has_a_time_limit(kind):
    def spin() -> None:
        """Never end."""
        while True:
            time.sleep(0 if kind == "busy" else 1000)

    async def wait() -> None:
        """Never end."""
        await asyncio.Event().wait()

    tool, threads = wait if kind == "async" else spin, 30 if kind == "in a thread" else None
    env = ready(tools=[tool], tool_seconds=0.05, reward_seconds=threads)
    assert results(env, call(tool.__name__)) == ["{'error': 'no result within 0.05 s'}"]


def test_a_plain_tool_runs_in_the_thread_that_made_it_and_a_partial_hides_what_it_fills():
    def query(sql: str, database: str) -> list:
        """Query.

        Args:
            sql: A statement.
            database: Where.
        """
        return database.execute(sql).fetchall()

    with closing(sqlite3.connect(":memory:")) as database:
        env = ready(tools=[partial(query, database=database)])
        assert "database" not in env.offered_tools(Task(env, 0, "test"))[0].parameters
        assert results(env, call("query", sql="select 7")) == ["[(7,)]"]


class Counter:
    def reset(self, **row):
        self.count, self.goal = 0, random.randrange(2, 1000)
        return f" Reach {self.goal}."

    def step(self, by: int) -> int:
        """Count on.

        Args:
            by: How far.
        """
        self.count += by
        return self.count

    def get_reward(self):
        return self.count / self.goal


@pytest.mark.parametrize("rows", [ROWS, None])
def test_each_member_of_a_group_has_its_own_environment_and_the_same_task(rows):
    env, before = ready(rows=rows, environment_factory=Counter), random.getstate()
    agent = Scripted(lambda ask: "done" if len(ask.prompt.exchange) == 4 else call("step", by=1))
    tasks = [Task(env, seed, "test") for seed in (0, 0, 1)]
    metas = agent.play([Match(task, n, ONCE, NoMemory()) for n, task in enumerate(tasks)])
    goals = [int(m.episodes[0].steps[0].observation.split()[-1][:-1]) for m in metas]
    assert goals[0] == goals[1] != goals[2] and random.getstate() == before
    assert [m.episodes[0].metrics["rewards/Counter"] for m in metas] == [2 / g for g in goals]


def test_a_column_chooses_the_environment_and_reward_functions_see_it():
    class Idle:
        def reset(self, prompt):
            pass

    rows = [{"prompt": name, "environment": name} for name in ("count", "idle")]
    fields = {"environment_factory": {"count": Counter, "idle": Idle}, "tools": [add]}
    env = ready(
        rows=rows, rewards=[lambda completions, environments: [len(environments)]], **fields
    )
    offered = [[t.name for t in env.offered_tools(Task(env, 0, "test", index=n))] for n in (0, 1)]
    assert offered == [["add", "step"], ["add"]]
    assert play_one(env, lambda ask: "?", ONCE, split="test", index=1).episodes[0].reward == 1
    with pytest.raises(ConfigError, match=r"rows\[0\]: unknown `environment` 'cont'"):
        ready(rows=[{"prompt": "?", "environment": "cont"}], rewards=[lambda **_: [1]], **fields)


def undescribed(a: int):
    return a


def untyped(a):
    """Do."""


class Picky:
    def reset(self, level):
        pass


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"tools": [undescribed]}, "`undescribed` has no description"),
        ({"tools": [untyped]}, "`untyped` needs a type hint"),
        ({"tools": [add, add]}, "2 tools have the name `add`"),
        ({"tools": ["nowhere"]}, "unknown function 'nowhere'"),
        ({"tools": ["search"]}, "needs data.env.corpus.path"),
        ({"tools": ["search"], "corpus": Corpus(path="nowhere")}, "no documents at nowhere"),
        ({"environment_factory": Picky}, "`Picky.reset` is called with the row's columns"),
        ({"environment_factory": dict}, "needs a method `reset`"),
        ({"mcp": [McpServer(command=["no-such-program"])]}, "a server gave no tools"),
    ],
)
def test_a_tool_that_cannot_work_is_refused(fields, message):
    with pytest.raises(ConfigError, match=message):
        ready(**fields)


def test_search_reads_tables_and_paragraphs():
    Path("docs").mkdir()
    Path("docs/a.csv").write_text("\ufeffTitle;Text\nOwls;They hunt mice.\n\nBees;They dance.\n")
    Path("docs/b.txt").write_bytes(b"Cats go hunting\r\nat night.\r\n\r\nFish swim.")
    env = ready(tools=["search"], corpus=Corpus(path="docs", results=2))
    assert results(env, call("search", query="hunted mice"), call("search", query="?")) == [
        "1. Owls: They hunt mice.\n2. Cats go hunting at night.",
        "No results.",
    ]


SERVER = """
import os
from mcp.server.mcpserver import MCPServer

server = MCPServer("sums")

@server.tool(description="Add.")
def add(a: int, b: int) -> int:
    return a + b

@server.tool(description="Fail.")
def die() -> int:
    os._exit(1)

server.run()
"""


def test_a_real_mcp_server_serves_fails_is_started_again_and_is_ended():
    Path("server.py").write_text(SERVER)
    with closing(ready(mcp=[McpServer(command=[sys.executable, "server.py"])])) as env:
        assert [tool.name for tool in env.offered_tools(Task(env, 0, "test"))] == ["add", "die"]
        right, wrong = results(env, call("add", a=2, b=3), call("add", a="x"))
        assert right == "5" and wrong.startswith("{'error':")
        assert "an MCP server failed" in play_one(env, saying(call("die")), ONCE, split="test")
        assert results(env, call("add", a=1, b=1)) == ["2"]
    assert not [p for p in psutil.Process().children() if "server.py" in p.cmdline()]


TASK = '''
def add(a: int, b: int) -> int:
    """Add.

    Args:
        a: One.
        b: Another.
    """
    return a + b
'''


def test_a_run_with_a_tool_and_its_agent(mage, monkeypatch):
    """The first reply of each episode is taken for a call."""
    reply = responders.ModelResponder._reply

    def calling(self, done):
        first, made = not self._waiting[done.key][0].prompt.exchange, reply(self, done)
        return responders.replace(made, text=call("add", a=7000, b=77)) if first else made

    monkeypatch.setattr(responders.ModelResponder, "_reply", calling)
    Path("task.py").write_text(TASK)
    rows = (json.dumps({"prompt": f"Sum {n}", "answer": n}) for n in range(20))
    Path("rows.jsonl").write_text("\n".join(rows))
    data = "--data={groups: 1, group_size: 2, env: {path: rows.jsonl, tools: [add]}}"
    model = "--model={policy: {name: scratch, lora: null}, rollout: {action: {max_tokens: 3}}}"
    place = "--trainer={max_steps: 1, default_root_dir: run}"
    mage("fit", "--config=small/dataset", "--plugin=task.py", data, model, place)
    turns = read_rollouts("run")[0]["turns"]
    assert "<tool_response>7077<" in turns[1]["prompt"] and len(turns) == 2
    assert scalars("run")["tools/calls"] == {0: 1}
    assert scalars("run")["replies/tokens"][0] <= 3  # so no result was trained on
    mage("check", "dataset", "--plugin=task.py", data)

    with pytest.raises(ConfigError, match=r"pass \['add'\]"):
        Agent.load("run")
    agent = Agent.load("run", tools=[add])
    agent.act(turns[0]["anchor"])
    assert agent.reply.prompt == turns[1]["prompt"]

    saved = torch.load("run/last.ckpt")
    saved["mage_pl"]["config"]["data"]["env"]["mcp"] = [{"command": ["touch", "ran"]}]
    torch.save(saved, "edited.ckpt")
    refused = mage("test", "--ckpt_path=edited.ckpt", "--plugin=task.py", status=2)
    assert "does not hold data.env.mcp" in refused.err and not Path("ran").exists()

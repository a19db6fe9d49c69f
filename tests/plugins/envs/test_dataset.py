import asyncio
import json
from functools import partial
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest
from episodes import shown
from helpers import Scripted, play_one, read_rollouts
from runs import events

from mage_pl import ConfigError, Message, RolloutSettings, Task
from mage_pl.rollout.meta_episode import Match
from mage_plugins.envs.dataset.environment import Dataset
from mage_plugins.memories import NoMemory

SPLITS = ("train", "validation", "test")
ROWS = [{"prompt": f"Double {n}.", "Answer": 2 * n, "unit": "007"} for n in range(10)]
ONCE = RolloutSettings(episodes=1)
TASK = """
def exact(completions, Answer, **kwargs):
    return [float(text == str(answer)) for text, answer in zip(completions, Answer)]

async def late(completions, trainer_state, **kwargs):
    return [trainer_state.global_step + 1 / trainer_state.max_steps for _ in completions]
"""


def exact(completions, Answer, **kwargs):
    return [float(text == str(answer)) for text, answer in zip(completions, Answer, strict=True)]


def ready(rows=ROWS, rewards=(exact,), **fields):
    fields = {"rows": rows, "test_only": True} | fields
    env = Dataset(rewards=list(rewards), **fields)
    env.prepare()
    return env


def end(env, reply, index=0):
    return shown(env, [reply], split="test", index=index)[-1]


def write(name, rows=ROWS):
    if name.endswith(".parquet"):
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), name)
    elif name.endswith(".csv"):
        lines = [rows[0], *(row.values() for row in rows)]
        Path(name).write_text("".join(",".join(map(str, line)) + "\n" for line in lines))
    else:
        Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


@pytest.mark.parametrize("source", ["a.jsonl", "a.csv", "a.parquet", "datasets"])
def test_a_function_gets_the_raw_reply_and_every_column(source):
    calls, reply = [], "<think>Hm.</think> **6** "
    rewards = [lambda **given: calls.append(given) or [1]]
    if source == "datasets":
        env = ready(pytest.importorskip("datasets").Dataset.from_list(ROWS), rewards)
    else:
        env = ready(None, rewards, path=write(source))
    meta = play_one(env, lambda ask: reply, ONCE, split="test", index=3)
    assert meta.turns[0].reply.prompt == "Double 3."
    wanted = {"prompts": ["Double 3."], "completions": [reply], "Answer": [6], "unit": ["007"]}
    assert wanted.items() <= calls[0].items()
    assert calls[0].keys() - wanted.keys() == {
        "completion_ids",
        "trainer_state",
        "log_metric",
        "log_extra",
    }


def test_a_chat_stays_a_chat_for_the_model_and_for_trls_own_function():
    from trl.rewards import think_format_reward

    said = [("system", "Be brief."), ("user", "1?"), ("assistant", "2"), ("user", "2?")]
    env = ready([{"prompt": [{"role": r, "content": c} for r, c in said]}], [think_format_reward])
    agent = Scripted(lambda ask: "<think>So.</think>4")
    (meta,) = agent.play([Match(Task(env, 0, "test"), 0, ONCE, NoMemory())])
    assert agent.asked[0].prompt.messages() == tuple(Message(*one) for one in said)
    assert (meta.episodes[0].reward, end(env, "4").reward) == (1, 0)


def test_rewards_are_weighted_and_logged_and_none_is_skipped():
    def short(completions, most, log_metric):
        log_metric("length", len(completions[0]))
        return [len(completions[0]) <= most]

    env = ready(
        ROWS,
        [lambda completions: [None], exact, partial(short, most=1)],
        reward_weights=[9, 1, 0.25],
    )
    right, wrong = end(env, "2", 1), end(env, "3", 1)
    assert (right.reward, right.success, wrong.reward, wrong.success) == (1.25, True, 0.25, False)
    assert wrong.metrics == {"length": 1, "rewards/exact": 0, "rewards/short": 1}


def test_async_functions_of_a_group_wait_together():
    barrier = asyncio.Barrier(4)

    async def judge(completions):
        await barrier.wait()
        return [2]

    env = ready(rewards=[judge], reward_seconds=30)
    matches = [Match(Task(env, 0, "test"), n, ONCE, NoMemory()) for n in range(4)]
    assert [meta.episodes[0].reward for meta in Scripted(lambda ask: "?").play(matches)] == [2] * 4


@pytest.mark.parametrize("value", [(0, "Too low."), {"reward": 0, "feedback": "Too low."}])
def test_feedback_reaches_the_reflection_and_no_column_does(value):
    env = ready([{"prompt": "Guess.", "answer": 4242}], [lambda completions: [value]])
    meta = play_one(env, lambda ask: "1", split="test")
    assert "Your reward is 0.\nToo low." in meta.turns[1].reply.prompt
    assert not any("4242" in turn.reply.prompt for turn in meta.turns)


@pytest.mark.parametrize(
    ("result", "error", "cause"),
    [
        (lambda: 1 / 0, RuntimeError, "raised ZeroDivisionError"),
        (lambda: [float("nan")], RuntimeError, "gave nan"),
        *(
            (lambda v=v: v, ConfigError, "must give a list")
            for v in (1.0, None, [], [1, 2], ["1"], "1")
        ),
    ],
)
def test_a_function_that_fails_is_named_with_its_row(result, error, cause):
    def mine(completions):
        return result()

    with pytest.raises(error, match=f"a.jsonl, line 3: the reward function `mine` {cause}"):
        end(ready(None, [mine], path=write("a.jsonl")), "1", index=2)


def looks_up(completions, **kwargs):
    return kwargs["anser"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"rewards": [lambda completions, answers: []]}, "needs `answers`.*did you mean 'Answer'"),
        ({"rewards": [looks_up]}, "`looks_up` needs `anser`"),
        ({"rewards": [lambda completion: []]}, "did you mean 'completions'"),
        ({"rewards": [lambda text: []]}, "must take keywords"),
        ({"rewards": ["nowhere"]}, "nowhere"),
        ({"reward_weights": [1, 2]}, "one of `reward_weights` for each"),
        ({"rows": None}, "no data set at"),
        ({"rows": [{"prompt": "x", "answer": "\frac12"}]}, "`answer` has lost a backslash"),
        ({"rows": []}, "with a row in it"),
        ({"rows": [{"promt": "x"}]}, r"rows\[0\]: unknown column 'prompt'; did you mean 'promt'"),
        ({"rows": [{"prompt": [{"from": "human"}]}]}, "needs a `content`, and a `role`"),
        ({"rows": [{"prompt": [{"role": "user", "content": [{"type": "image"}]}]}]}, "not text"),
    ],
)
def test_mistakes_are_refused_before_any_play(fields, message):
    with pytest.raises(ConfigError, match=message):
        ready(**fields)


def test_a_prompt_lies_in_one_split_and_given_splits_hold():
    def posed(rows):
        env = Dataset(rows=rows)
        return [[example.text for example in env._splits[split]] for split in SPLITS]

    once = posed(ROWS)
    assert [*map(len, once)] == [8, 1, 1] and posed(ROWS * 3) == once
    assert posed([*ROWS, *(row | {"unit": "m"} for row in ROWS)]) == [texts * 2 for texts in once]
    train, validation, test = posed({"train": ROWS, "test": ROWS[:3]})
    assert test == ["Double 0.", "Double 1.", "Double 2."] and not {*test} & {*train, *validation}


def test_other_rows_have_another_digest():
    assert ready().rows_digest() == ready([*ROWS]).rows_digest() != ready(ROWS[1:]).rows_digest()


def test_a_hint_is_the_start_of_the_solution_before_the_answer():
    row = {"prompt": "Sum?", "solution": "Add nine to nine: 18.", "answer": "18"}
    (seen,) = shown(ready([row], ["exact_match"]), [], split="test", hint=1.0)
    assert seen.text == "Sum?\n\n## Hint.Add nine to nine: "


def test_a_config_names_the_functions_and_each_gets_a_curve(mage):
    Path("task.py").write_text(TASK)
    config = {
        "plugins": ["task.py"],
        "data": {
            "env": {"name": "dataset", "path": write("a.jsonl"), "rewards": ["exact", "late"]},
            "groups": 2,
            "group_size": 2,
        },
        "model": {
            "policy": {"name": "scratch"},
            "rollout": {"episodes": 1, "action": {"max_tokens": 2}},
        },
        "run": {"rollouts_every": 1},
        "trainer": {"max_steps": 2, "default_root_dir": "run"},
    }
    Path("mine.yaml").write_text(json.dumps(config))
    mage("fit", "--config", "mine.yaml")
    assert [point.value for point in events("run").Scalars("rewards/late")] == [0.5, 1.5]
    assert len(events("run").Scalars("rewards/exact")) == 2
    assert all("<action>" not in line["turns"][0]["prompt"] for line in read_rollouts("run"))

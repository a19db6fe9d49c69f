import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
from helpers import PLAIN, play_one

from mage_pl import Chance, ConfigError, ReplySettings, RolloutSettings, Task
from mage_plugins.envs import reasoning
from mage_plugins.envs.maths import environment as maths
from mage_plugins.envs.maths.environment import Math
from mage_plugins.envs.reasoning import ReasoningGym

SPLITS = ("train", "validation", "test")
ENDLESS = "9^{9^{9^{9}}}"


@pytest.fixture(scope="module", autouse=True)
def _closed():
    yield
    Math().close()
    ReasoningGym().close()


def write(name, *rows):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


def numbered(*numbers):
    return [{"problem": f"Problem {n}", "answer": n} for n in numbers]


def one(answer="18", solution="", **fields):
    name = f"{len(os.listdir())}.jsonl"
    write(name, {"problem": "How many?", "answer": answer, "solution": solution})
    return Math(path=name, test_only=True, **fields)


def attempt(env, reply, form="bare", split="test", **task):
    settings = RolloutSettings(episodes=1, action=ReplySettings(format=form))
    return play_one(env, lambda ask: reply, settings, split=split, **task)


def right(*args, **task):
    return attempt(*args, **task).episodes[0].success


def shown(env, split="test", **task):
    return next(env.play(Task(env, 0, split, **task), Chance(0), Chance(0))).text


def texts(env):
    return {s: [shown(env, s, index=i) for i in range(env.size(s))] for s in SPLITS}


@pytest.mark.parametrize("name", ["gsm8k/train", "gsm8k/test", "math500/test"])
def test_reference_solutions_are_right_for_their_own_problem_only(shared, name):
    path = shared(f"data/{name}.jsonl")
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    solutions = [row.get("solution", row["answer"]) for row in rows]
    answers = [row["answer"].rpartition("#### ")[2] for row in rows]
    env = Math(path=str(path), test_only=True)
    assert env.size("test") == len(rows)
    assert [i for i, text in enumerate(solutions) if not right(env, text, index=i)] == []
    boxes = [f"\\boxed{{{answer}}}" for answer in answers]
    assert [i for i, text in enumerate(boxes) if not right(env, text, "boxed", index=i)] == []
    accepted = [
        (answers[i], answers[i - 1])
        for i in range(len(rows))
        if answers[i] != answers[i - 1] and right(env, solutions[i - 1], index=i)
    ]
    assert accepted == [("x=5", "5")] * name.startswith("math500")


@pytest.mark.parametrize("name", ["gsm8k", "math500"])
def test_real_folders_train_and_no_hint_shows_a_final_answer(shared, name):
    env = Math(path=str(shared(f"data/{name}")))
    assert [env.size(s) for s in SPLITS] == {"gsm8k": [180, 20, 200], "math500": [400, 50, 50]}[
        name
    ]
    hints = [shown(env, "train", index=i, hint=1.0) for i in range(env.size("train"))]
    assert sum("## Hint." in hint for hint in hints) > 0.95 * len(hints)
    assert not any("\\boxed" in hint.partition("## Hint.")[2] or "####" in hint for hint in hints)


@pytest.mark.parametrize(
    ("gold", "reply", "strict", "lenient"),
    [
        ("18", r"<think>\boxed{17}</think> So \boxed{16}, or rather \boxed{18}.", True, True),
        ("18", r"<think>It is \boxed{18}", False, False),
        ("18", "The answer is **18**. I hope that helps.", True, True),
        ("18", "The answer is 18 dollars.", True, True),
        ("18", "She makes 9 * 2 = 18 a day.\n#### 18", True, False),
        ("18", "We add 9 and 9, which gives us 18", False, False),
        ("18", r"\boxed{17, 18}", False, False),
        ("007", r"\boxed{7}", True, True),
        ("2,125", r"\boxed{\$2125}", True, True),
        (r"\frac{1}{2}", r"\boxed{0.5}", True, True),
        (r"2\sqrt{2}", r"\boxed{\sqrt{8}}", True, True),
        ("(x+1)^2", r"\boxed{x^2 + 2x + 1}", True, True),
        ("0.5", r"\boxed{50}", False, True),
        ("300", r"\boxed{3}", False, True),
        ("100000", r"\boxed{100001}", False, True),
        ("1000", r"\boxed{1001}", False, False),
        ("(1, 2)", r"\boxed{[1,2]}", False, True),
        ("(1, 2)", r"\boxed{(2,1)}", False, False),
    ],
)
def test_marking(gold, reply, strict, lenient):
    assert (right(one(gold), reply), right(one(gold, lenient=True), reply)) == (strict, lenient)


def test_talk_that_lacks_the_answer_is_wrong_without_being_parsed(monkeypatch):
    talk, asked = "To solve this problem, we need to add up all of the 16 eggs", []
    monkeypatch.setattr(
        "mage_plugins.envs.maths.environment._call", lambda *call: asked.append(call[2])
    )
    kept = [f"{talk} = 1,800", "9 * 200", r"\frac{3600}{2} \text{ of the eggs}"]
    assert not any(right(one("1800"), reply) for reply in [talk, *kept])
    assert asked == kept


def test_formats_that_pass_on_just_the_answer():
    assert right(one(r"\frac12"), "Half. <action>$1/2$</action>", "tagged")
    assert right(one(r"\text{Evelyn}"), r"\boxed{\text{Evelyn}}", "boxed")
    assert right(one(), r"\boxed{18 \text{ dollars}}", "boxed")
    assert attempt(one(), "18, with no tag", "tagged").turns[0].invalid


def test_no_reply_crashes_or_is_run():
    code = f"open({str(Path('ran').absolute())!r}, 'w')"
    for reply in "", "\0", "١٨", "9" * 5000, "x" * 10**6, "\\boxed{" * 10**4, "\\frac{1}{0}", code:
        assert not right(one(lenient=True), reply)
    assert not Path("ran").exists()


def test_a_retry_follows_a_reflection_and_never_sees_the_answer():
    replies = iter(["17", "Count again.", "4242"])
    settings = RolloutSettings(action=PLAIN, reflection=PLAIN, stop_on_success=True)
    meta = play_one(one("4242"), lambda ask: next(replies), settings, split="test")
    assert [episode.reward for episode in meta.episodes] == [0, 1]
    assert "Count again." in meta.turns[2].reply.prompt
    assert not any("4242" in turn.reply.prompt for turn in meta.turns)


def test_questas_layout_and_message(caplog):
    solution = "\n\nAdd nine to nine, which is \\boxed{18}."
    rows = [
        {"problem": "Sum?", "answer": "18", "generation": f'"<think>a</think>b</think>{solution}"'},
        {"problem": "Other?", "answer": "5", "generation": "<think>5</think>It is 6."},
    ]
    env = Math(path=write("q.jsonl", *rows), test_only=True, hide_answer=False)
    assert env.size("test") == 1
    assert "Left out 1 of 2 rows" in caplog.text
    messages = [attempt(env, "1", hint=p).turns[0].reply.prompt for p in (0, 0.24, 0.25, 0.51, 1)]
    hinted = [f"Sum?\n\n## Hint.{solution[:n]}" for n in (10, 20, 40)]
    assert messages == ["Sum?", "Sum?\n\n", *hinted]


@pytest.mark.parametrize(
    ("answer", "kept", "lost"),
    [
        ("18", "Take 180, 1.18 and 18.5 to get ", "18.0, and check it."),
        ("1200", "Twelve hundreds are $", "1,200 in all."),
        ("2", "Expand x^2 and a_{2} to get ", "2."),
        ("007", "Three and four make ", "7, in the end."),
        (r"\frac{1}{2}", "The chance is $", r"\dfrac12$, clearly."),
        (r"90^\circ", "The angle is ", "90 degrees."),
        ("0.5", "The chance is $", r"\boxed{1/2}$, clearly."),
    ],
)
def test_a_hint_stops_before_the_answer(answer, kept, lost):
    assert shown(one(answer, kept + lost), hint=1.0) == f"How many?\n\n## Hint.{kept}"


def test_hints_need_solutions():
    with pytest.raises(ConfigError, match="hints need worked solutions"):
        shown(one(), hint=0.5)


def test_layouts_and_columns(monkeypatch):
    monkeypatch.setenv("HOME", os.getcwd())
    write("aime.jsonl", {"ID": "I-1", "Problem": "p", "Answer": 33})
    write("boxed.jsonl", {"question": "p", "solution": "So \\boxed{033}."})
    Path("mes données.csv").write_text("Aufgabe;Lösung\np;33\n")
    own = Math(path="~/mes données.csv", problem_column="Aufgabe", answer_column="lösung")
    for env in Math(path="aime.jsonl"), Math(path="boxed.jsonl"), own:
        assert right(env, "33", split="train")
        assert not right(env, "34", split="train")


@pytest.mark.parametrize(
    ("content", "fields", "message"),
    [
        (None, {}, "no math problems at .*a.csv"),
        ("task,answer\np,1", {}, "line 2: no column holds the problem; .* task, answer"),
        ("problem,result\np,1", {}, "line 2: no column holds the answer"),
        ("problem,result\np,1", {"answer_column": "resalt"}, "did you mean 'result'"),
        ("problem,answer\np,1\nq,", {}, "line 3: the answer is empty"),
        ("problem;answer\np;3,5", {}, "line 2: the answer 3,5 may be a number or a list"),
        ("problem,answer\np,(7)", {}, "line 2: the answer .7. may be a negative number"),
        ("problem,answer\np," + "so " * 200, {}, "line 2: the answer has over 500"),
    ],
)
def test_bad_data_is_found_when_it_is_prepared(content, fields, message):
    if content:
        Path("a.csv").write_text(content)
    env = Math(path="a.csv", **fields)
    with pytest.raises(ConfigError, match=message):
        env.prepare()


def test_one_file_is_split_by_its_seed_and_a_duplicate_counts_once():
    copies = [{**row, "problem": row["problem"].upper() + " "} for row in numbered(*range(50))]
    env = Math(path=write("all.jsonl", *numbered(*range(50)), *copies))
    found = texts(env)
    assert [len(found[s]) for s in SPLITS] == [40, 5, 5]
    assert [len({text.lower() for text in found[s]}) for s in SPLITS] == [40, 5, 5]
    assert texts(replace(env)) == found != texts(replace(env, split_seed=1))
    assert [replace(env, test_only=True).size(s) for s in SPLITS] == [0, 0, 50]


def test_a_folders_files_are_its_splits_and_test_problems_are_never_trained_on(caplog):
    write("set/train-00000-of-00002.jsonl", *numbered(1, 2))
    write("set/train-00001-of-00002.jsonl", *numbered(3, 4))
    write("set/dev.json", *numbered(3, 4))
    write("set/Test.jsonl", *numbered(4, 5))
    write("set/info.json", {"licence": "MIT"})
    found = texts(Math(path="set"))
    assert [[int(text[-1]) for text in found[s]] for s in SPLITS] == [[1, 2], [3], [4, 5]]
    assert "left 2 problems out of train" in caplog.text
    assert "info.json" in caplog.text


def test_a_slow_answer_is_wrong_and_the_checker_goes_on_and_is_closed():
    assert not right(one(check_seconds=0.3), ENDLESS)
    env = one("19")
    assert right(env, r"\frac{38}{2}")
    worker = psutil.Process(maths._checker._process.pid)
    assert not any("torch" in mapped.path for mapped in worker.memory_maps())
    env.close()
    assert not worker.is_running()


def test_a_checker_ends_after_its_parent_is_killed_and_never_runs_the_parents_script():
    Path("script.py").write_text(
        "import os, signal, threading\n"
        "from mage_plugins.envs.maths import answers as math_answers\n"
        "from mage_plugins.envs.shared.worker import Worker\n"
        "idle, busy = Worker(), Worker()\n"
        "idle.call(math_answers.same_text, '1', '1'), busy.call(math_answers.load)\n"
        "print(idle._process.pid, busy._process.pid, flush=True)\n"
        "threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGKILL)).start()\n"
        f"busy.call(math_answers.equivalent, '1', {ENDLESS!r}, False, 1)\n"
    )
    done = subprocess.run(
        [sys.executable, "script.py"], capture_output=True, text=True, timeout=120
    )
    assert (done.returncode, len(done.stdout.split()), done.stderr) == (-9, 2, "")
    for pid in map(int, done.stdout.split()):
        with suppress(psutil.NoSuchProcess):
            while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                assert psutil.Process(pid).create_time() > time.time() - 120
                psutil.wait_procs([psutil.Process(pid)], timeout=0.1)


def test_reasoning_gym_marks_answers_and_keeps_splits_apart():
    options = {"max_terms": 2, "max_digits": 1}
    env = ReasoningGym(options=options, problems=300)
    found, other = texts(env), texts(replace(env, options=options | {"seed": 1000}))
    assert found != other
    everything = [text for split in SPLITS for text in found[split]]
    assert len(everything) == len(set(everything)) < 300
    assert not set(found["train"] + other["train"]) & set(found["test"] + other["test"])
    for index in range(5):
        answer = env.expert(Task(env, 0, "test", index=index), [])
        assert right(env, f"<action>{answer}</action>", "tagged", index=index)
        assert not right(env, f"{int(answer) + 1}", index=index)
    assert not any(right(env, reply) for reply in ("", "\0", "9" * 5000, "x" * 10**6))


@pytest.mark.parametrize(
    "dataset",
    [
        "countdown",
        "puzzle24",
        "spiral_matrix",
        "binary_matrix",
        "string_insertion",
        "simple_integration",
    ],
)
def test_reasoning_gyms_scorers_that_run_answers_get_formulas_only(dataset):
    env = ReasoningGym(dataset=dataset, problems=4)
    assert right(env, env.expert(Task(env, 0), []), split="train")
    assert not right(env, f"open({str(Path('ran').absolute())!r}, 'w')", split="train")
    assert not Path("ran").exists()


def test_reasoning_gym_accepts_another_formula_and_stops_an_endless_one():
    env = ReasoningGym(dataset="countdown", problems=4)
    assert right(env, f"({env.expert(Task(env, 0), [])})", split="train")
    for fields, message in [
        ({"dataset": "chain_sums"}, "did you mean 'chain_sum'"),
        ({"options": {"max_term": 3}}, "did you mean 'max_terms'"),
        ({"options": {"max_terms": 0}}, "cannot generate .* max_terms"),
    ]:
        with pytest.raises(ConfigError, match=message):
            ReasoningGym(**fields).prepare()
    assert not right(replace(env, check_seconds=0.2), "9**9**9**9", split="train")
    assert reasoning._checker._process.poll() is not None

import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from importlib import import_module
from pathlib import Path

import psutil
import pytest
from helpers import Scripted, plain, play_one

from mage_pl import Chance, ConfigError, MetaEpisode, Task
from mage_pl.rollout import scheduler
from mage_pl.rollout.meta_episode import Match
from mage_plugins.envs.alfworld import environment, pool
from mage_plugins.envs.alfworld import games as alfworld_games
from mage_plugins.envs.alfworld.environment import ALFWorld
from mage_plugins.envs.shared.worker import WorkerError
from mage_plugins.memories import NoMemory

SPLITS = ("train", "validation", "test")
BOWL = "valid_seen/look_at_obj_in_light-Bowl-None-DeskLamp-316"
# Stands in for the engine. Its commands make it misbehave.
FAKE = """
import os, sys, time
def answer(game, commands):
    last = commands[-1] if commands else ""
    if last == "crash":
        sys.exit("the planner broke")
    if last == "hang":
        open("hanging", "w").close()
    time.sleep({"hang": 600, "slow": 0.1}.get(last, 0))
    legal = ["crash", "hang", "help", "slow", "win"]
    return {"text": str(os.getpid()), "commands": legal, "won": last == "win"}
"""
# The engine as its authors run it.
PLAIN_ENGINE = """
import json, sys
from alfworld.agents.environment.alfred_tw_env import AlfredDemangler
from textworld import EnvInfos
from textworld.envs import PddlEnv
game, commands = json.loads(sys.argv[1])
env = AlfredDemangler(PddlEnv(EnvInfos(won=True, admissible_commands=True)))
env.load(game)
states = [env.reset(), *(env.step(command)[0] for command in commands)]
print(json.dumps([[state.feedback, state.admissible_commands] for state in states]))
"""
PARENT = """
import sys
from mage_pl import Chance, Task
from mage_plugins.envs.alfworld.environment import ALFWorld
env = ALFWorld(path=sys.argv[1])
env.prepare()
next(env.play(Task(env, 0), Chance(0), Chance(0)))
print("playing", flush=True)
sys.stdin.read()
"""


@pytest.fixture(scope="module")
def _warm():
    """The real engine starts once."""
    yield
    ALFWorld(workers=1).close()


@pytest.fixture
def real(shared, _warm):
    return ALFWorld(path=str(shared("data/alfworld")), workers=1)


@pytest.fixture
def bowl(real, shared):
    return replace(real, path=str(next(shared(f"data/alfworld/json_2.1.1/{BOWL}").iterdir())))


@pytest.fixture
def house(tmp_path):
    """Writes a game that can be listed, and not played."""

    def write(folder, task, solvable=True):
        game = tmp_path / "json_2.1.1" / folder / task / "trial" / "game.tw-pddl"
        game.parent.mkdir(parents=True)
        parts = dict.fromkeys(("pddl_domain", "grammar", "pddl_problem"), "")
        game.write_text(json.dumps(parts | {"solvable": solvable}))
        return game

    return write


@pytest.fixture
def fake(tmp_path, monkeypatch, house):
    (tmp_path / "fake_engine.py").write_text(FAKE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(pool, "engine", import_module("fake_engine"))
    env = ALFWorld(path=str(house("train", "any")), workers=2, engine_timeout=2)
    monkeypatch.setattr(environment, "shared_pool", cache(pool.Pool))
    yield env
    env.close()


def run(task, actions=None):
    """All that is seen, after these actions or else the expert's."""
    game = task.env.play(task, Chance(0), Chance(0))
    seen = [next(game)]
    for action in actions or iter(lambda: task.env.expert(task, [seen]), None):
        try:
            seen.append(game.send(action))
        except StopIteration as end:
            return [*seen, end.value]
    return seen


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_all_24_alfworld_walkthroughs_win(real, shared):
    file = shared("data/alfworld/walkthroughs.json")
    left = {file.parent / game: moves for game, moves in json.loads(file.read_text()).items()}
    assert len(left) == 24
    for env, split in [
        *((real, s) for s in SPLITS),
        (replace(real, test_games="valid_unseen"), "test"),
    ]:
        for index, game in enumerate(env._games(split)):
            moves = iter(left.pop(game))
            meta = play_one(
                env,
                lambda ask, moves=moves: next(moves),
                plain(episodes=1),
                split=split,
                index=index,
            )
            assert (meta.episodes[0].reward, meta.episodes[0].success) == (10, True), game
            assert next(moves, None) is None and not any(turn.invalid for turn in meta.turns)
            assert "Your task is to: " in meta.turns[0].reply.prompt
    assert not left


def test_interleaved_episodes_see_what_the_plain_engine_shows(bowl, tmp_path):
    commands = ["go to drawer 1", "open drawer 1", "dance", "go to desk 1", "take cd 1 from desk 1"]
    commands += ["open drawer 1", "inventory", "go to bed 1", "look"]
    task = Task(bowl, 0)
    shown = subprocess.check_output(
        [sys.executable, "-c", PLAIN_ENGINE, json.dumps([str(bowl._game(task)), commands])],
        env=os.environ | {"ALFWORLD_DATA": str(tmp_path), "PYTHONHASHSEED": "7"},
    )
    ours, other = (bowl.play(task, Chance(n), Chance(n)) for n in range(2))
    seen, elsewhere = [next(ours)], next(other)
    for command in commands:
        elsewhere = other.send(elsewhere.actions[0])
        seen.append(ours.send(command.upper()))
    assert [[s.text, list(s.actions)] for s in seen] == json.loads(shown)
    assert [s.invalid for s in seen] == [s.text == "Nothing happens." for s in seen]
    assert seen[3].invalid and seen[3].anchor == seen[2].anchor


def test_the_expert_wins_from_what_the_first_page_hides(bowl):
    task = Task(bowl, 0)
    first, *_, end = run(task)
    assert (end.reward, end.success, end.note) == (10, True, "won")
    (secret,) = bowl.secrets(task, Chance(0))
    assert secret == "bowl 1 from desk 1" and secret not in bowl.rules(task) + first.text


def test_any_reply_uses_a_turn(bowl):
    replies = iter(["", "\0", "去", "x" * 10**6, "٣" * 5000, "\ud800", "look\nlook", *["look"] * 3])
    meta = play_one(bowl, lambda ask: next(replies), plain(episodes=1))
    assert [turn.invalid for turn in meta.turns] == [True] * 7 + [False] * 3
    assert (meta.episodes[0].reward, meta.episodes[0].success) == (0, False)


def test_a_game_that_the_engine_refuses_gives_its_cause(real, house):
    with pytest.raises(WorkerError, match=r"failed on .*game\.tw-pddl: \S+"):
        run(Task(replace(real, path=str(house("train", "empty"))), 0), ["look"])


@pytest.mark.parametrize("killed", [False, True])
def test_nothing_outlives_the_parent(bowl, tmp_path, killed):
    home = tmp_path / "home"
    home.mkdir()
    env = os.environ | {"HOME": str(home), "TMPDIR": str(home), "ALFWORLD_DATA": str(home / "x")}
    command = [sys.executable, "-c", PARENT, bowl.path]
    with subprocess.Popen(command, env=env, stdin=-1, stdout=-1, text=True) as parent:
        assert parent.stdout.readline() == "playing\n"
        (worker,) = psutil.Process(parent.pid).children()
        if sys.platform == "linux":
            assert not any("libtorch" in part.path for part in worker.memory_maps())
        if killed:  # with its input held open, as if it were too busy to read it
            held = open(f"/proc/{worker.pid}/fd/0", "wb") if sys.platform == "linux" else None  # noqa: SIM115
            parent.kill()
    eventually(lambda: gone(worker.pid))
    if killed and held:
        held.close()
    assert not list(home.iterdir())


@pytest.mark.parametrize(
    ("fault", "cause"), [("hang", "more than 2 s"), ("crash", "planner broke")]
)
def test_a_failed_worker_is_replaced_and_costs_one_episode(fake, fault, cause):
    task = Task(fake, 0)
    first_worker, moves = int(run(task, ["?"])[0].text), iter([fault, "win", "win"])
    matches = [Match(task, member, plain(episodes=1), NoMemory()) for member in range(3)]
    results = scheduler.play(matches, Scripted(lambda ask: next(moves)))
    (failure,) = [result for result in results if isinstance(result, str)]
    assert cause in failure and not psutil.pid_exists(first_worker)
    assert [r.episodes[0].reward for r in results if isinstance(r, MetaEpisode)] == [10, 10]
    assert int(run(task, ["slow"])[-1].text) != first_worker


def test_queueing_is_not_a_hang_and_the_pool_is_bounded(fake):
    with ThreadPoolExecutor(60) as threads:  # 3 s of work for each of two workers
        scenes = list(threads.map(lambda n: fake._pool.scene(f"game {n}", ["slow"]), range(60)))
    assert len({scene.text for scene in scenes}) == 2


def test_what_the_pool_keeps_is_bounded(fake, monkeypatch):
    monkeypatch.setattr(pool, "_CACHED_ANSWERS", 5)
    monkeypatch.setattr(pool, "_GAMES_PER_PROCESS", 4)
    pids = {int(fake._pool.scene(f"game {n}", []).text) for n in range(16)}
    assert (len(pids), sum(map(psutil.pid_exists, pids))) == (4, 2)
    assert (len(fake._pool._answers), len(fake._pool._places)) == (5, 8)


def test_close_ends_a_busy_worker_and_the_environment_works_again(fake):
    env = replace(fake, engine_timeout=600)
    first = run(Task(env, 0), ["?"])[0]
    assert first.actions == ("crash", "hang", "slow", "win")
    with ThreadPoolExecutor(1) as threads:
        stuck = threads.submit(run, Task(env, 0), ["hang"])
        eventually(lambda: Path("hanging").exists())
        env.close()
        assert isinstance(stuck.exception(), WorkerError)
    assert not psutil.pid_exists(int(first.text))
    assert run(Task(env, 0), ["win"])[-1].success
    env.close()


def test_a_worker_that_died_idle_costs_nothing(fake):
    pid = int(run(Task(fake, 0), ["?"])[0].text)
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: gone(pid))
    assert run(Task(fake, 0), ["win"])[-1].success


def test_both_papers_splits(house, tmp_path):
    folders = ("train", "valid_train", "valid_seen", "valid_unseen")
    prefixes = alfworld_games.PREFIXES.values()
    games = {folder: [house(folder, f"{prefix}-Mug") for prefix in prefixes] for folder in folders}
    house("train", "pick_and_place_simple-AppleSliced")
    house("train", "pick_and_place_simple-movable")
    house("train", "pick_and_place_simple-Pen", solvable=False)
    mage = ALFWorld(path=str(tmp_path))
    lamer = replace(
        mage, path=str(tmp_path / "json_2.1.1"), types=("pick", "look", "clean", "heat")
    )
    for split, folder in zip(SPLITS, folders, strict=False):
        assert set(mage._games(split)) == set(games[folder])
        assert set(lamer._games(split)) == set(games[folder][:4])
    assert set(replace(mage, test_games="valid_unseen")._games("test")) == set(
        games["valid_unseen"]
    )
    assert set(replace(mage, types=("cool", "pick_two"))._games("test")) == set(
        games["valid_seen"][4:]
    )


def test_a_few_bad_games_are_left_out(house, tmp_path, caplog):
    *good, bad = (house("valid_seen", f"pick_and_place_simple-{name}") for name in "ABC")
    bad.write_text("{")
    env = ALFWorld(path=str(tmp_path))
    assert list(env._games("test")) == good and "Left out 1 of 3 games" in caplog.text
    assert env.independent_unit(Task(env, 0, "test")).name == "pick_and_place_simple-A"


def test_valid_train_is_shared_out_where_there_is_no_train(real):
    train, validation, test = map(real._games, SPLITS)
    assert (len(train), len(validation), len(test), len({*train, *validation})) == (9, 3, 6, 12)
    assert {game.parents[2].name for game in train + validation} == {"valid_train"}


def test_mistakes_are_named(house, tmp_path, monkeypatch):
    with pytest.raises(ConfigError, match="alfworld-download"):
        ALFWorld().prepare()
    with pytest.raises(ConfigError, match="types must be some of"):
        ALFWorld(types=())
    game = house("train", "pick_and_place_simple-Mug")
    for text, message in [("{\n?", r"game\.tw-pddl, line 2"), ("[]", "is not an ALFWorld game")]:
        game.write_text(text)
        with pytest.raises(ConfigError, match=message):
            ALFWorld(path=str(tmp_path)).prepare()
    monkeypatch.setitem(sys.modules, "textworld", None)
    with pytest.raises(ConfigError, match="`alfworld` extra"):
        ALFWorld().prepare()

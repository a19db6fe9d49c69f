"""Against a real OpenEnv server, which admits one session."""

import subprocess

import pytest
from helpers import ROOT, Scripted, plain, play_one, read_rollouts
from playing import saying
from runs import free_port, read_until

from mage_pl import ConfigError, Task
from mage_pl.rollout.meta_episode import Match
from mage_plugins.envs.openenv import OpenEnv
from mage_plugins.memories import NoMemory

PYTHON = ROOT / ".venv/openenv/bin/python"


@pytest.fixture(scope="module")
def url():
    if not PYTHON.exists():
        pytest.skip("needs OpenEnv, which `make test` installs")
    command = [PYTHON, ROOT / "tests/openenv_server.py", str(port := free_port())]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as p:
        try:
            read_until(p, "Uvicorn running")
            yield f"http://127.0.0.1:{port}"
        finally:
            p.kill()


def test_an_episode_shows_no_metadata_and_a_refused_move_costs_a_turn(url):
    env = OpenEnv(url=url, reset={"greeting": "Hello."}, forfeit=-1)
    env.prepare()
    meta = play_one(env, saying("many", "0", "1", "2", "3", "4"), plain(episodes=1))
    (episode,), first = meta.episodes, meta.turns[0]
    assert "number: From 1 to 4." in first.reply.prompt and first.invalid
    assert episode.transcript.startswith("Hello.\nYou: many\nThat move was refused")
    assert episode.success and episode.reward == 1 - 0.125 * (len(meta.turns) - 2)
    assert "secret" not in meta.turns[-1].reply.prompt
    env.max_turns = 2
    assert play_one(env, lambda ask: "9", plain(episodes=1)).episodes[0].reward == -1.25


def test_with_no_forfeit_nonsense_pays_as_wrong_guesses_do(url):
    meta = play_one(OpenEnv(url=url, max_turns=2), lambda ask: "many", plain(episodes=1))
    assert meta.episodes[0].reward == -0.25


@pytest.mark.parametrize("in_play", [1, 3])
def test_a_group_takes_turns_at_the_server_and_shares_its_start(url, in_play):
    env = OpenEnv(url=url, max_in_play=in_play)
    agent = Scripted(lambda ask: str(ask.prompt.present.count("You: ") + 1))
    metas = agent.play([Match(Task(env, 0), n, plain(episodes=2), NoMemory()) for n in range(3)])
    assert len({episode.transcript for meta in metas for episode in meta.episodes}) == 1
    assert metas[0].episodes[0].success


def test_it_passes_the_checks_and_trains_and_a_checkpoint_alone_calls_no_server(url, mage):
    env = f"--data.env={{url: '{url}', max_turns: 2, forfeit: -1, reset: {{tries: 2}}}}"
    mage("check", "openenv", env)
    data = "--data={groups: 1, group_size: 2, validation: {tasks: 2}, test: {tasks: 2}}"
    model = "--model={policy: {name: scratch, lora: null}, rollout: {episodes: 1}}"
    place = "--trainer={max_steps: 1, default_root_dir: run}"
    mage("fit", "--config=small/openenv", env, data, model, place)
    assert [len(line["turns"]) for line in read_rollouts("run")] == [2, 2]
    assert "does not hold data.env.url" in mage("test", "--ckpt_path=run", status=2).err
    mage("test", "--ckpt_path=run", "--config=run/config.yaml")


def test_mistakes_are_named(url):
    for fields, message in (
        ({"url": "file:///x"}, "must be an OpenEnv server's"),
        ({"url": url + "/none"}, "no OpenEnv server answers"),
        ({"url": url, "show": ["mesage"]}, "did you mean 'message'"),
    ):
        with pytest.raises(ConfigError, match=message):
            OpenEnv(**fields).prepare()

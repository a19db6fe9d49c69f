import re
from dataclasses import replace
from unittest.mock import Mock

import gymnasium
import numpy
import pytest
from helpers import play_one
from playing import ODD_REPLIES, Nth, last_move, once, saying

from mage_pl import ConfigError, Opponent
from mage_plugins.envs.gym import Gymnasium
from mage_plugins.envs.openspiel import OpenSpiel
from mage_plugins.envs.shared.boards import unpainted
from mage_plugins.memories import Transcripts


def test_connect_four_is_won_by_stacking_a_column():
    env = OpenSpiel(game="connect_four")
    meta = once(env, lambda ask: "X3", opponent=Opponent("left", Nth(0)))
    (episode,) = meta.episodes
    assert (episode.reward, episode.success, len(episode.steps)) == (1, True, 4)
    assert episode.transcript.endswith("...x...\no..x...\no..x...\no..x...\nYou won. Reward: 1")


def test_leduc_deals_in_mid_game_and_never_shows_the_other_card():
    env, seen, results = OpenSpiel(), {}, set()
    for seed in range(60):
        caller = Nth(0)
        meta = once(env, lambda ask: "Call", seed=seed, opponent=Opponent("caller", caller))
        mine, theirs, _, _, public, *_ = caller.end.history()
        (episode,) = meta.episodes
        assert f"[Public: {public}]" in episode.steps[1].observation
        assert re.findall(r"Private: (\d)", episode.transcript) == [str(mine)] * 3
        assert episode.reward == caller.end.returns()[0]
        seen.setdefault((mine, public, episode.reward), {})[theirs] = episode.transcript
        results.add(episode.success)
    assert results == {True, False}
    assert any(len(texts) > 1 for texts in seen.values())
    assert all(len(set(texts.values())) == 1 for texts in seen.values())


def test_one_opponent_fills_the_other_seats_and_stalling_is_the_worst_loss():
    env = OpenSpiel(game="kuhn_poker(players=3)", max_turns=3)
    assert env.seats == (0, 1, 2)
    folders = Opponent("folds", Nth(0))
    assert once(env, lambda ask: "Bet", seat=2, opponent=folders).episodes[0].reward == 2
    assert once(env, lambda ask: "what?", seat=2, opponent=folders).episodes[0].reward == -2


def test_a_game_for_one_pays_each_move():
    env = OpenSpiel(game="cliff_walking(height=2,width=3)", success_above=-5)
    env.check([])
    meta = once(env, saying("up", "right", "right", "down"))
    assert [turn.reward for turn in meta.turns] == [-1] * 4
    assert meta.episodes[0].success


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"game": "conect_four"}, "did you mean 'connect_four'"),
        ({"game": "leduc_poker(colour=red)"}, "cannot load .* 'colour'"),
        ({"game": "connect_four(rows=0)"}, "no fewer than 1 rows"),
        ({"game": "breakthrough(rows=1)"}, "cannot load"),
        ({"game": "nim(pile_sizes=1;900000000)"}, "at most 1,000,000 distinct actions"),
        ({"game": "mfg_garnet"}, "not a turn-based game"),
        ({"game": "negotiation"}, "a seed cannot repeat it"),
        ({"game": "catch", "view": "information_state"}, "has no information_state string"),
        ({"seats": (2,)}, r"seats must list one or more of \[0, 1\]"),
    ],
)
def test_openspiel_refuses(fields, message):
    with pytest.raises(ConfigError, match=message):
        OpenSpiel(**fields)


def test_a_simultaneous_game_is_refused_with_a_form_that_works_and_hides_the_first_move():
    with pytest.raises(ConfigError, match="move at the same time") as refusal:
        OpenSpiel(game="matrix_rps")
    env = OpenSpiel(game=str(refusal.value).rpartition("set game to ")[2])
    metas = [once(env, saying("Paper"), seat=1, opponent=Opponent("o", Nth(n))) for n in range(3)]
    assert [meta.episodes[0].reward for meta in metas] == [1, 0, -1]
    assert len({meta.turns[0].reply.prompt for meta in metas}) == 1


def lake(slippery=False, **fields):
    actions = ("left", "down", "right", "up")
    return Gymnasium(kwargs={"is_slippery": slippery}, actions=actions, **fields)


def test_frozen_lake_is_crossed_and_its_map_shows_only_on_request():
    path = "down", "down", "right", "down", "right", "Right"
    hidden, drawn = (once(lake(render=r), saying(*path)).episodes[0] for r in (False, True))
    assert (hidden.reward, hidden.success, drawn.success) == (1, True, True)
    assert [step.observation for step in hidden.steps] == ["0", "4", "8", "9", "13", "14"]
    assert drawn.steps[0].observation == "[S]FFF\nFHFH\nFFFH\nHFFG"
    assert not once(lake(), saying("right", "down")).episodes[0].success


def test_a_gymnasium_start_repeats_and_later_luck_does_not():
    taxi = next(name for name in gymnasium.registry if name.startswith("Taxi"))
    meta = play_one(Gymnasium(id=taxi, max_turns=2), last_move, memory=Transcripts())
    assert len({episode.steps[0].observation for episode in meta.episodes}) == 1
    assert meta.turns[0].reward == -1  # the mask left out the drop-off, which costs 10
    first, again = (play_one(lake(True), lambda ask: "down", memory=Transcripts()) for _ in "12")
    assert first.episodes == again.episodes
    assert len({episode.transcript for episode in first.episodes}) > 1


class Echo(gymnasium.Env):
    action_space = gymnasium.spaces.Text(8)
    observation_space = gymnasium.spaces.Dict(word=gymnasium.spaces.Text(8))

    def __init__(self, closed):
        self.close = closed

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return {"word": "hello"}, {}

    def step(self, action):
        if action == "crash":
            raise OSError("the engine died")
        return {"word": action}, float(action == "hello"), True, False, {}


@pytest.fixture
def closed():
    calls = Mock()
    gymnasium.register("Echo-v0", lambda: Echo(calls))
    yield calls
    del gymnasium.registry["Echo-v0"]


def test_text_actions_outside_the_space_are_invalid_and_every_episode_is_closed(closed):
    env = Gymnasium(id="Echo-v0")
    meta = once(env, saying(*ODD_REPLIES, "**hello**"))
    assert [turn.invalid for turn in meta.turns] == [True] * len(ODD_REPLIES) + [False]
    assert meta.episodes[0].steps[0].observation == "word: hello"
    assert meta.episodes[0].success
    assert "the engine died" in once(env, saying("crash"))
    assert (
        once(Gymnasium(id="Echo-v0", max_turns=1, forfeit=-3), saying("?")).episodes[0].reward == -3
    )
    assert closed.call_count == 3


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"id": "this:Zen-v0"}, "would let a config import any module"),
        ({"kwargs": {"env_id": "this:Zen-v0"}}, "would let a config import any module"),
        ({"id": "FrozenLak-v1"}, "Did you mean"),
        ({"kwargs": {"slipery": True}}, "cannot make .* 'slipery'"),
        ({"id": "Pendulum-v1"}, "needs Text or Discrete actions"),
        ({"actions": ("a", "b")}, "has 4 discrete actions, and `actions` names 2"),
        ({"actions": ("a", "a", "b", "c")}, "distinct names"),
        ({"kwargs": {"render_mode": "human"}}, "set `render`"),
    ],
)
def test_gymnasium_refuses(fields, message):
    with pytest.raises(ConfigError, match=message):
        Gymnasium(**fields).prepare()


TAXI = next(name for name in gymnasium.registry if name.startswith("Taxi"))
CLIFF = next(name for name in gymnasium.registry if name.startswith("CliffWalking-"))


@pytest.mark.parametrize("fields", [{}, {"kwargs": {"is_slippery": False, "max_episode_steps": 3}}])
def test_a_truncated_episode_pays_the_forfeit_once(fields):
    env = replace(lake(forfeit=-5), **fields)
    (episode,) = once(env, lambda ask: "left").episodes
    assert (episode.reward, episode.success) == (-5, False)


def test_an_episode_that_ends_on_its_last_step_pays_no_forfeit():
    env = replace(lake(forfeit=-5), kwargs={"is_slippery": False, "max_episode_steps": 2})
    assert once(env, saying("right", "down")).episodes[0].reward == 0


@pytest.mark.parametrize(("name", "paid"), [("Blackjack-v1", -1), (TAXI, -5), (CLIFF, -500)])
def test_nonsense_pays_the_worst_that_moves_could_with_no_forfeit_set(name, paid):
    assert once(Gymnasium(id=name, max_turns=5), lambda ask: "?").episodes[0].reward == paid


def test_legal_moves_that_cost_pay_nothing_more_for_running_out():
    assert once(Gymnasium(id=CLIFF, max_turns=5), lambda ask: "0").episodes[0].reward == -5


def test_every_state_of_taxi_reads_differently():
    taxi, texts = gymnasium.make(TAXI, render_mode="ansi").unwrapped, set()
    states = [s for s in range(500) if len(set(list(taxi.decode(s))[2:])) == 2]
    taxi.reset(seed=0)
    for taxi.s in states:
        texts.add(unpainted(taxi.render()))
    assert len(texts) == len(states) == 400
    assert "\x1b" not in "".join(texts)


@pytest.mark.parametrize(
    ("painted", "words"),
    [
        ("a\x1b[34;1mR\x1b[0m b", "a[bold blue: R] b"),
        ("\x1b[43m\x1b[35mG\x1b[0m\x1b[0m", "[magenta on yellow: G]"),
        ("\x1b[38;2;1;2;3mx\x1b[39my", "[#010203: x]y"),
        ("\x1b[2J\x1b[92mx\ny", "[bright green: x]\n[bright green: y]"),
    ],
)
def test_colours_become_words(painted, words):
    assert unpainted(painted) == words


def test_close_numbers_read_differently(closed, monkeypatch):
    seen = {"far": numpy.float32([12345, 12346.5, 0.1]), "near": (0.12341, numpy.int64(2))}
    monkeypatch.setattr(Echo, "reset", lambda *args, **kwargs: (seen, {}))
    env = Gymnasium(id="Echo-v0", kwargs={"disable_env_checker": True})
    (step,) = once(env, saying("hello")).episodes[0].steps
    assert step.observation == "far: [12345, 12346.5, 0.1]\nnear: [0.12341, 2]"


@pytest.mark.parametrize(
    ("adapter", "fields"),
    [
        (Gymnasium, {"kwargs": {"desc": ["S" + "F" * 300, "G" * 301]}}),
        (Gymnasium, {"kwargs": {"grid_size": 10**6}}),
        (OpenSpiel, {"game": "battleship(board_width=5000)"}),
        (OpenSpiel, {"game": "misere(game=mnk(m=65,n=3))"}),
        (OpenSpiel, {"game": "oware(num_houses_per_player=100000000)"}),
    ],
)
def test_a_huge_board_is_refused(adapter, fields):
    with pytest.raises(ConfigError, match=r"a board may have at most \d+ rows and columns"):
        adapter(**fields)

import random
import re
from dataclasses import dataclass
from unittest.mock import Mock

import gymnasium
import numpy
import pytest
from helpers import Scripted, plain, play_one

from mage_pl import Chance, ConfigError, Opponent, Player, Task
from mage_pl.rollout import scheduler
from mage_pl.rollout.meta_episode import Match
from mage_plugins.envs.gym import Gymnasium
from mage_plugins.envs.openspiel import OpenSpiel
from mage_plugins.envs.textarena.environment import TextArena
from mage_plugins.memories import Transcripts
from mage_plugins.players import MCTS, RandomPlayer

RANDOM = Opponent("random", RandomPlayer())
ODD_REPLIES = ["", "\0", "[٣]", "[²]", f"[{'9' * 5000}]", "x" * 10**6, "{0} ${x}"]


@dataclass
class Nth(Player):
    """Takes the same place in the list of legal moves, and keeps the last state."""

    place: int

    def act(self, state, luck):
        return state.legal_actions()[self.place]

    def finish(self, state):
        self.end = state


@dataclass
class Reader(RandomPlayer):
    reads = True


def once(env, answer, **task):
    return play_one(env, answer, plain(episodes=1), Transcripts(), **task)


def saying(*replies):
    left = iter(replies)
    return lambda ask: next(left)


def last_move(ask):
    return ask.legal[-1]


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
    meta = once(env, saying(*ODD_REPLIES, "hello"))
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


def bisect(ask):
    hints = re.findall(r"You: (\d+)\nThe target number is (\w+)", ask.prompt.present)
    low = max([1] + [int(n) + 1 for n, hint in hints if hint == "higher"])
    high = min([20] + [int(n) - 1 for n, hint in hints if hint == "lower"])
    return str((low + high) // 2)


def test_textarenas_number_is_found_and_a_same_start_repeats_it():
    metas = [play_one(TextArena(), bisect, memory=Transcripts(), seed=seed) for seed in range(6)]
    assert all(episode.success for meta in metas for episode in meta.episodes)
    numbers = [{episode.steps[-1].action for episode in meta.episodes} for meta in metas]
    assert [len(found) for found in numbers] == [1] * 6
    assert len(set.union(*numbers)) > 2


def test_a_lost_textarena_game_keeps_its_secret():
    env = TextArena(kwargs={"max_number": 10**9, "max_turns": 1})
    (episode,) = once(env, saying("[1]", "[2]")).episodes
    assert episode.transcript.endswith("You: [2]\nThe target number is higher.\nYou lost.")


def test_textarena_games_share_no_generator_with_each_other_or_the_process():
    env = TextArena(id="2048-v0", max_turns=6)
    matches = [Match(Task(env, seed), 0, plain(episodes=1), Transcripts()) for seed in range(3)]

    def slide(ask):
        return ["[Up]", "[Left]", "[Down]", "[Right]"][ask.seed % 4]

    before = random.getstate(), numpy.random.get_state()[1].tolist()
    together = scheduler.play(matches, Scripted(slide))
    assert (random.getstate(), numpy.random.get_state()[1].tolist()) == before
    alone = [scheduler.play([match], Scripted(slide))[0] for match in matches]
    assert [meta.episodes for meta in together] == [meta.episodes for meta in alone]
    assert len({meta.episodes[0].transcript for meta in alone}) == 3


def test_any_reply_is_a_move_or_an_invalid_one_in_textarena():
    for reply in [*ODD_REPLIES, "[21]"]:
        meta = once(TextArena(), lambda ask, reply=reply: reply)
        assert meta.turns[-1].invalid
        assert not meta.episodes[0].success


def test_a_reply_that_breaks_a_textarena_game_loses_it_unless_it_was_listed(monkeypatch):
    TextArena().prepare()
    step = "textarena.envs.GuessTheNumber.env.GuessTheNumberEnv.step"
    monkeypatch.setattr(step, Mock(side_effect=KeyError("odd")))
    assert once(TextArena(), saying("[1]")).turns[0].invalid
    assert "KeyError" in once(TextArena(actions=("[1]",)), saying("[1]"))


@pytest.mark.parametrize("seat", [0, 1])
def test_textarena_against_a_scripted_opponent(seat):
    env, opponent = TextArena(id="TicTacToe-v0", players=2), Opponent("first", Nth(0))
    moves = [["[8]", "[7]", "[6]"], ["[4]", "[2]", "[6]"]][seat]
    meta = once(env, saying("[9]", *moves), seat=seat, opponent=opponent)
    assert [turn.invalid for turn in meta.turns] == [True, False, False, False]
    assert (meta.episodes[0].reward, meta.episodes[0].success) == (1, True)
    assert f"You are Player {1 - seat}" not in meta.episodes[0].transcript
    assert opponent.player.end.text.endswith("You lost.")


def test_a_model_opponent_gets_its_own_messages():
    agent = Scripted(last_move)
    task = Task(TextArena(id="TicTacToe-v0", players=2), 0, opponent=Opponent("model", Reader()))
    (meta,) = scheduler.play([Match(task, 0, plain(episodes=1), Transcripts())], agent)
    assert meta.episodes[0].success
    told = {(bool(ask.speaker), ask.prompt.present[:16]) for ask in agent.asked}
    assert told == {(False, "You are Player 0"), (True, "You are Player 1")}


def test_textarena_stays_offline(monkeypatch):
    download, judge = Mock(), Mock()
    monkeypatch.setattr("nltk.download", download)
    monkeypatch.setattr("nltk.data.path", [])
    monkeypatch.setattr("textarena.agents.OpenRouterAgent", judge)
    with pytest.raises(ConfigError, match=r"python -m nltk\.downloader words"):
        TextArena(id="Hangman-v0").prepare()
    with pytest.raises(ConfigError, match="judged by an online model"):
        TextArena(id="TwentyQuestions-v0").prepare()
    assert (download.call_count, judge.call_count) == (0, 0)


def test_textarena_refuses():
    with pytest.raises(ConfigError, match="did you mean 'TicTacToe-v0'"):
        TextArena(id="TicTacTo-v0").prepare()
    with pytest.raises(ConfigError, match=r"players=1: .* has to be 2"):
        TextArena(id="TicTacToe-v0").prepare()
    env = TextArena(id="ConnectFour-v0", players=2)
    with pytest.raises(ConfigError, match="needs opponents"):
        env.check([])
    with pytest.raises(ConfigError, match="'search' cannot play"):
        env.check([Opponent("search", MCTS())])
    with pytest.raises(ConfigError, match="lists no moves"):
        next(env.play(Task(env, 0, opponent=RANDOM, seat=1), Chance(0), Chance(0)))

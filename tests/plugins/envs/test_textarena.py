import random
import re
from unittest.mock import Mock

import numpy
import pytest
from helpers import Scripted, plain, play_one
from playing import ODD_REPLIES, RANDOM, Nth, Reader, last_move, once, saying

from mage_pl import Chance, ConfigError, Opponent, Player, Task
from mage_pl.rollout import scheduler
from mage_pl.rollout.meta_episode import Match
from mage_plugins.envs.textarena.environment import TextArena
from mage_plugins.envs.textarena.game import Game
from mage_plugins.memories import Transcripts
from mage_plugins.players import MCTS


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


def test_a_game_that_lists_no_moves_refuses_the_random_player_before_play():
    with pytest.raises(ConfigError, match="lists no moves"):
        TextArena(id="IndianPoker-v0", players=2).check([RANDOM])
    with pytest.raises(ConfigError, match="has a second player"):
        TextArena(id="QuantumTicTacToe-v0").prepare()


@pytest.mark.parametrize("kwargs", [{"board_size": 66}, {"num_cols": 10**9}, {"dim_room": [6, 99]}])
def test_a_huge_board_is_refused(kwargs):
    with pytest.raises(ConfigError, match="at most 64 rows and columns"):
        TextArena(id="Othello-v0", kwargs=kwargs)


def test_the_bandits_best_button_alone_wins():
    env, buttons = (
        TextArena(id="Bandit-v0", kwargs={"num_turns": 1}),
        "red blue green yellow purple",
    )
    ends = [once(env, lambda ask, b=b: f"[{b}]").episodes[0] for b in buttons.split()]
    assert sorted((end.reward, end.success) for end in ends) == [(0, False)] * 4 + [(1, True)]


@pytest.mark.parametrize("name", ["Othello-v0-tiny", "Snake-v0", "SantoriniBaseFixed-v0"])
def test_each_seat_is_offered_legal_moves_on_every_turn(name):
    env, asked = TextArena(id=name, players=2), set()

    def any_move(ask):
        asked.add(ask.legal)
        return ask.legal[ask.seed % len(ask.legal)]

    for seed in range(8 if "Othello" in name else 2):
        meta = once(env, any_move, seed=seed, seat=seed % 2, opponent=RANDOM)
        assert not any(turn.invalid for turn in meta.turns)
        assert len(meta.turns) > 1
        assert "ran out" not in meta.episodes[0].transcript
    assert (("[pass]",) in asked) == ("Othello" in name)


@pytest.mark.parametrize(
    ("name", "players", "reply", "reward"),
    [
        *((f"{name}-v0", 1, "what?", 0) for name in ("Countdown", "Cryptarithm", "Slitherlink")),
        ("ThreeCardMonte-v0", 1, "what?", 0),
        ("2048-v0", 1, "what?", 0),
        ("Poker-v0", 2, "what?", -1),
        ("MarketEntryGame-v0", 2, "", -1),
        ("IteratedPrisonersDilemma-v0", 2, "", -1),
    ],
)
def test_nonsense_ends_a_game_and_keeps_no_progress(name, players, reply, reward):
    class Talker(Player):
        def act(self, state, luck):
            return "[call]"

    opponent = Opponent("talker", Talker()) if players == 2 else None
    meta = once(TextArena(id=name, players=players), lambda ask: reply, opponent=opponent)
    assert (meta.episodes[0].reward, len(meta.turns), meta.turns[-1].invalid) == (reward, 2, True)
    assert not re.search(r"Reason: \d", meta.episodes[0].transcript)


def test_winning_moves_that_would_raise_win():
    puzzle = Game("FifteenPuzzle-v0", {}, 1, seed=0)
    tiles = [*range(1, 15), None, 15]
    puzzle._raw.board[:] = [tiles[row : row + 4] for row in range(0, 16, 4)]
    assert (puzzle.step("[left]", listed=True), puzzle.rewards()) == (True, {0: 1})
    tak = Game("Tak-v0", {}, 2, seed=0)
    moves = [f"[place () {{({3 * p},{c}): [F{p}]}}]" for c in range(4) for p in (0, 1)]
    assert [tak.step(move, listed=True) for move in moves[:7]] == [False] * 6 + [True]
    assert tak.rewards() == {0: 1, 1: -1}


def test_a_move_may_stand_in_markdown():
    for reply in ("**7**", "`[7]`"):
        assert not once(TextArena(max_turns=1), saying(reply)).turns[0].invalid


def test_a_game_prints_nothing(capsys):
    once(TextArena(id="LogicPuzzle-v0"), lambda ask: "what?")
    assert capsys.readouterr().out == ""

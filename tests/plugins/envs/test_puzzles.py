"""ORBIT's suite and Minesweeper, and what must hold for every puzzle."""

import random
import re
from itertools import combinations, product
from statistics import fmean

import pytest
from episodes import by_expert, rewards, shown
from helpers import plain, play_one

from mage_pl import Chance, ConfigError, Environment, Task, plugin
from mage_plugins.envs import blackjack, rps
from mage_plugins.envs.hangman import Hangman
from mage_plugins.envs.mastermind import Mastermind, pegs
from mage_plugins.envs.minesweeper.environment import Minesweeper
from mage_plugins.envs.minesweeper.minefields import Board, risks
from mage_plugins.envs.wordle import Wordle, marks
from mage_plugins.memories import NoMemory

# Each with the least share of tasks that its expert must win in the third episode.
PUZZLES = {
    "bandit": (plugin(Environment, "bandit"), 0.6),
    "maze": (plugin(Environment, "maze"), 0.7),
    "sokoban": (plugin(Environment, "sokoban"), 1),
    "lamer": (Minesweeper(), 0.9),
    "orbit": (Minesweeper(variant="orbit"), 0.5),
    "rps": (rps.RockPaperScissors(), 0.6),
    "hangman": (Hangman(), 1),
    "wordle": (Wordle(), 1),
    "blackjack": (blackjack.Blackjack(), 0.4),
    "mastermind": (Mastermind(), 1),
}
ODD_REPLIES = [
    "",
    " ",
    "\0",
    "x" * 10**6,
    "9" * 5000,
    "1, " * 10**5,
    "上",
    "٣ ٤ ٢",
    "²",
    "İ",
    "\ud800",
]
ODD_REPLIES += [f"{verb} {'9' * 5000} 1" for verb in ("reveal", "hit", "")] + [
    "(-1, 0)",
    "flag ٣ ٣",
]
each_puzzle = pytest.mark.parametrize("name", PUZZLES)


@each_puzzle
def test_the_expert_wins_through_the_text(name):
    env, least = PUZZLES[name]
    played = [by_expert(env, number) for number in range(40)]
    assert fmean(seen[-1][-1].success for seen in played) >= least
    assert {episode[-1].note for seen in played for episode in seen} <= set(env.notes)
    assert played[7] == by_expert(env, 7) != played[8]


@each_puzzle
def test_any_reply_is_an_action_or_an_invalid_one(name):
    env = PUZZLES[name][0]
    for reply in ODD_REPLIES:
        settings = plain(episodes=1, total_turns=2, list_actions=False)
        meta = play_one(env, lambda ask, reply=reply: reply, settings, NoMemory())
        assert all(len(step.observation) < 200 for step in meta.episodes[0].steps)
        assert all(turn.invalid for turn in meta.turns) or (name, reply) == ("hangman", "上")


@each_puzzle
def test_random_play_ends_by_the_rules_and_begins_with_no_secret(name):
    env, draws = PUZZLES[name][0], random.Random(0)
    for number in range(20):
        task = Task(env, number, index=number)
        game = env.play(task, Chance(number), Chance(number))
        seen = next(game)
        opening = f"{env.rules(task)} {seen.text} {seen.anchor}".lower()
        assert not any(secret.lower() in opening for secret in env.secrets(task, Chance(number)))
        with pytest.raises(StopIteration) as end:
            for _ in range(env.max_turns):
                seen = game.send(draws.choice(seen.actions))
                assert not seen.invalid
        assert end.value.value.note in env.notes


@pytest.mark.parametrize("name", ["orbit", "hangman", "wordle", "mastermind"])
def test_in_orbits_games_an_unreadable_reply_loses_and_an_illegal_one_wastes_a_turn(name):
    illegal = {"orbit": "reveal 5 0", "hangman": "ab", "wordle": "abcd", "mastermind": "1 2 7"}[
        name
    ]
    _, wasted, end = shown(PUZZLES[name][0], [illegal, "who knows?"])
    assert wasted.invalid and wasted.reward == 0 and wasted.actions
    assert (end.invalid, end.reward, end.note) == (True, 0, "lost")


def grid(seen):
    rows = re.findall(r"Row (\d+): (.*)", seen.text)
    first = int(rows[0][0])
    return {(int(r), c): s for r, row in rows for c, s in enumerate(row.split(), first)}


def mines_of(env, start, opening=(), action="({}, {})", **task):
    """Found by trying every closed cell."""
    ends = {
        cell: shown(env, [*opening, action.format(*cell)], start, **task)[-1]
        for cell in grid(shown(env, opening, start, **task)[-1])
    }
    return {cell for cell, end in ends.items() if "hit a mine" in end.text}


def around(cell):
    return {(cell[0] + r, cell[1] + c) for r, c in product((-1, 0, 1), repeat=2)} - {cell}


def test_lamers_minesweeper_counts_floods_and_pays():
    env, paid = Minesweeper(max_turns=40), set()
    for start in range(12):
        mines, replies = mines_of(env, start), []
        seen = shown(env, replies, start)
        assert len(mines) == 3 and set(grid(seen[0])) == set(product(range(1, 7), repeat=2))
        assert rewards(shown(env, [str(min(mines))], start)) == [-0.1]
        opened = next(cell for cell, symbol in grid(seen[0]).items() if symbol != "?")
        assert rewards(shown(env, [str(opened), "(0, 1)", "(7, 7)", "dig"], start)) == [-1] * 4
        while closed := [c for c, s in grid(seen[-1]).items() if s == "?" and c not in mines]:
            replies.append(str(closed[0]))
            seen = shown(env, replies, start)
            board = grid(seen[-1])
            for cell in (cell for cell in board if board[cell] != "?"):
                assert board[cell] == str(len(around(cell) & mines) or ".")
                assert board[cell] != "." or "?" not in map(board.get, around(cell))
            left = seen[-1].text.count("?")
            several = seen[-2].text.count("?") - left > 1
            assert seen[-1].reward == (10 if left == 3 else 2 if several else 0.5)
            paid.add(seen[-1].reward)
        assert seen[-1].success
    assert paid == {0.5, 2, 10}


def test_orbits_minesweeper_lays_mines_at_the_first_reveal_and_has_flags():
    env = Minesweeper(variant="orbit")
    assert env.max_turns == 8 and list(grid(shown(env, [])[0]).values()) == ["."] * 25
    corner = mines_of(env, 0, ["reveal 0 0"], "reveal {} {}")
    middle = mines_of(env, 0, ["reveal 2 2"], "reveal {} {}")
    assert len(corner) == len(middle) == 5 and corner != middle
    assert not corner & around((0, 0)) and not middle & around((2, 2))
    seen = shown(env, ["flag 4 4", "reveal 4 4", "Flag 4 4", "reveal 2 2", "flag 2 2"])
    assert [grid(each)[4, 4] for each in seen[:4]] == [".", "F", "F", "."]
    assert [each.invalid for each in seen[1:]] == [False, True, False, False, True]
    assert {sum(rewards(by_expert(env, n)[-1])) for n in range(20)} == {0, 1}


def test_minesweepers_splits_share_no_mines():
    env, splits = Minesweeper(rows=3, columns=4), ("train", "validation", "test")
    laid = [{frozenset(mines_of(env, n, split=split)) for n in range(25)} for split in splits]
    assert not any(a & b for a, b in combinations(laid, 2))


def test_what_the_minesweeper_expert_holds_certain_is_true():
    draws, certain = random.Random(0), 0
    for _ in range(50):
        board = Board(5, 5, frozenset(draws.sample(range(25), 5)))
        for cell in draws.sample(sorted(set(board.cells) - board.mines), 5):
            board.open(cell)
        for cell, risk in risks(Board(5, 5, opened=board.opened), 5).items():
            assert 0 < risk < 1 or risk == (cell in board.mines)
            certain += risk == 1
    assert certain > 50


def test_too_many_mines_are_refused():
    with pytest.raises(ConfigError, match="17 mines do not fit in 5 x 5"):
        Minesweeper(variant="orbit", mines=17)


def test_the_rps_bias_is_orbits_and_throws_follow_it():
    env = rps.RockPaperScissors(max_turns=1000)
    drawn = [rps.chances(Task(env, seed)) for seed in range(1000)]
    assert all(sum(c) == pytest.approx(1) and max(c) >= 0.4 for c in drawn)
    assert fmean(map(max, drawn)) == pytest.approx(0.7, abs=0.015)
    assert [fmean(c) for c in zip(*drawn, strict=True)] == pytest.approx([1 / 3] * 3, abs=0.04)
    text = " ".join(each.text for each in shown(env, ["paper"] * 1000))
    results = [text.count(f"paper you {result}") / 1000 for result in ("win", "draw", "lose")]
    assert results == pytest.approx(drawn[0], abs=0.05)


def test_rps_takes_three_wins_of_five_and_an_invalid_throw_loses():
    for seed in range(30):
        seen = shown(rps.RockPaperScissors(), ["rock", "well", "rock", "rock", "rock"], seed=seed)
        won = sum("you win" in each.text for each in seen) >= 3
        assert rewards(seen) == [0, 0, 0, 0, won] and seen[2].invalid and "lose" in seen[2].text


def with_word(kind, tmp_path, word):
    (tmp_path / "words.txt").write_text(word)
    env = kind(path=str(tmp_path / "words.txt"), letters=len(word))
    return env, next(split for split in ("train", "validation", "test") if env.size(split))


def test_hangman_shows_places_and_only_the_word_wins(tmp_path):
    env, split = with_word(Hangman, tmp_path, "Été")
    seen = shown(env, ["É", "x", "ete", "t", "t", "e\u0301te\u0301"], split=split)
    assert [each.text for each in seen[1:-1]] == [
        "é: yes. é _ é",
        "x: no. é _ é",
        "ete: no. é _ é",
        *["t: yes. é t é"] * 2,
    ]
    assert rewards(seen) == [0, 0, 0, 0, 0, 1] and {"é", "z", "été"} <= set(seen[0].actions)


@pytest.mark.parametrize(
    ("guess", "word", "expected"),
    [("speed", "abide", "XXYXY"), ("eerie", "there", "YXYXG"), ("allee", "apple", "GYXXG")],
)
def test_wordle_marks_greens_first_and_each_letter_once(guess, word, expected):
    assert marks(guess, word) == " ".join(expected)


def test_wordle_takes_any_five_letters(tmp_path):
    env, split = with_word(Wordle, tmp_path, "apple")
    _, marked, end = shown(env, ["PZZZE", "Apple"], split=split)
    assert (marked.text, marked.invalid, end.reward) == ("pzzze: Y X X X G", False, 1)


@pytest.mark.parametrize("env", [Hangman(), Wordle()], ids=["hangman", "wordle"])
def test_the_splits_divide_the_words_and_losing_does_not_show_one(env):
    splits = [env.words(split) for split in ("train", "validation", "test")]
    assert sorted(sum(splits, ())) == sorted(set(env.words())) and min(map(len, splits)) > 15
    seen = shown(env, ["q" * env.letters] * 10, split="test")
    assert seen[-1].note == "lost" and splits[2][0] not in " ".join(each.text for each in seen)


def test_a_users_word_list(tmp_path, caplog):
    (tmp_path / "list.txt").write_text("# mine\r\nCat\r\ncat\r\nit's\r\nhorse\r\ndog", "utf-16")
    assert Hangman(path=str(tmp_path / "list.txt")).words() == ("cat", "dog")
    assert 'line 4: "it\'s"' in caplog.text
    with pytest.raises(ConfigError, match="has no word of 4 letters"):
        Wordle(path=str(tmp_path / "list.txt"), letters=4).prepare()
    with pytest.raises(ConfigError, match=r"there is no file none\.txt"):
        Wordle(path="none.txt").prepare()


@pytest.mark.parametrize(
    ("guess", "black", "white"),
    [("1 1 1", 1, 0), ("2 1 1", 0, 2), ("3 1 2", 0, 3), ("2 2 4", 1, 0)],
)
def test_mastermind_counts_each_digit_of_the_code_once(guess, black, white):
    assert pegs(guess, "1 2 3") == f"{black} black, {white} white"


def test_mastermind_has_120_codes_and_reads_a_guess_however_it_is_spaced():
    env = Mastermind()
    codes = [env.secrets(Task(env, 0), Chance(start))[0] for start in range(1000)]
    assert len(set(codes)) == 120 and all(len(set(code.split())) == 3 for code in codes)
    for gap in ("", " ", ", "):
        assert shown(env, [codes[0].replace(" ", gap)])[-1].reward == 1


def test_blackjack_by_the_dealt_cards():
    assert [blackjack.total(h.split()) for h in ("A K", "A A 9", "A 5 Q", "J Q 2")] == [
        21,
        21,
        16,
        22,
    ]
    env, ends = blackjack.Blackjack(), set()
    for start in range(200):
        dealer, hand, deck = blackjack.deal(Chance(start))
        theirs, ours = blackjack.total(dealer), blackjack.total([*hand, deck[0], deck[1]])
        assert theirs >= 17 and len(deck) == 48 and (dealer + hand + deck).count("A") == 4
        seen = shown(env, ["hit 0", "hit", "stand"], start)
        assert seen[0].text.startswith(f"The dealer shows {dealer[0]}. You hold {' '.join(hand)} (")
        assert seen[-1].reward == (theirs < ours <= 21) and f"({theirs})" in seen[-1].text
        ends.add("bust" if ours > 21 else (ours > theirs) - (ours < theirs))
        stood, invalid = (shown(env, [reply], start)[-1] for reply in ("stand", "hit 48"))
        assert stood.success == (blackjack.total(hand) > theirs) and not stood.invalid
        assert (invalid.reward, invalid.invalid) == (0, True)
        assert shown(blackjack.Blackjack(max_turns=1), ["hit"], start)[-1].note == "lost"
    assert ends == {"bust", -1, 0, 1}

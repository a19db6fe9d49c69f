import json
from collections import Counter
from itertools import permutations

import pytest
from helpers import Scripted, first_move, game, plain, play_one

from mage_pl import Chance, ConfigError, Opponent, PanelSettings, Task
from mage_pl.core.chance import uniform
from mage_pl.evaluation import evaluate
from mage_pl.evaluation.summary import summarize
from mage_pl.rollout import tasks
from mage_plugins.envs.kuhn import values as kuhn_values
from mage_plugins.envs.kuhn.environment import Kuhn
from mage_plugins.envs.tictactoe import TicTacToe
from mage_plugins.memories import NoMemory, Reflections
from mage_plugins.players import MCTS, CellOrder, KuhnTable

CARDS = ("Jack", "Queen", "King")
POINTS = ("open", "after_pass", "after_bet", "after_pass_bet")


def table(*chances):
    return KuhnTable(**dict(zip(POINTS, chances, strict=True)))


def always(bets, calls):
    return Opponent("the secret name", table(*[(bets,) * 3] * 2, *[(calls,) * 3] * 2))


class Dealt(Chance):
    def __init__(self, *cards):
        self.cards = list(cards)

    def choice(self, options, weights=None):
        return self.cards.pop(0)


def hand(mine, theirs, seat, opponent, moves):
    """All that the agent saw in a hand, and its outcome."""
    env = Kuhn()
    start = Dealt(*((theirs, mine) if seat else (mine, theirs)))
    playing = env.play(Task(env, 0, opponent=opponent, seat=seat), start, Chance(0))
    seen = [next(playing)]
    with pytest.raises(StopIteration) as end:
        for move in moves:
            seen.append(playing.send(move))
    return seen, end.value.value


# seat, whether the opponent bets and calls, the agent's moves, and the chips at stake or paid
SHOWDOWNS = [
    (0, 0, 0, ["check"], 1),
    (0, 0, 1, ["bet"], 2),
    (0, 1, 0, ["check", "call"], 2),
    (1, 0, 0, ["check"], 1),
    (1, 0, 1, ["bet"], 2),
    (1, 1, 0, ["call"], 2),
]
FOLDS = [
    (0, 0, 0, ["bet"], 1),
    (0, 1, 0, ["check", "fold"], -1),
    (1, 0, 0, ["bet"], 1),
    (1, 1, 0, ["fold"], -1),
]


@pytest.mark.parametrize(("seat", "bets", "calls", "moves", "stake"), SHOWDOWNS)
def test_kuhn_pays_by_the_pot_and_shows_the_other_card_at_a_showdown(
    seat, bets, calls, moves, stake
):
    for mine, theirs in permutations(range(3), 2):
        seen, outcome = hand(mine, theirs, seat, always(bets, calls), moves)
        assert outcome.reward == (stake if mine > theirs else -stake)
        assert (outcome.success, outcome.note) == (
            (True, "won") if mine > theirs else (False, "lost")
        )
        assert CARDS[theirs] in outcome.text
        assert CARDS[mine] in seen[0].text
        assert CARDS[theirs] not in repr(seen)


@pytest.mark.parametrize(("seat", "bets", "calls", "moves", "chips"), FOLDS)
def test_kuhn_hides_the_other_card_after_a_fold(seat, bets, calls, moves, chips):
    for mine in range(3):
        one, other = (hand(mine, c, seat, always(bets, calls), moves) for c in {0, 1, 2} - {mine})
        assert one == other
        assert one[1].reward == chips


def test_kuhn_at_equilibrium_costs_the_first_seat_one_eighteenth():
    nash = table((1 / 6, 0, 0.5), (1 / 3, 0, 1), (0, 1 / 3, 1), (0, 0.5, 1))
    env = Kuhn(seats=(0,))

    def pure_equilibrium(ask):  # never bet first; call with the King, and the Queen if `calls`
        if "fold" not in ask.legal:
            return "check"
        return "call" if any(card in ask.prompt.present for card in calls) else "fold"

    for calls in (
        ["King"],
        ["King", "Queen"],
    ):  # the equilibrium mixes these, so both earn its value
        panel = tasks.panel(env, [Opponent("nash", nash)], "test", PanelSettings(exact=True))
        settings, agent = plain(episodes=1), Scripted(pure_equilibrium)
        played = evaluate.play_panel(panel, settings, NoMemory(), agent.play)
        summary = summarize(panel, settings, played, {})
        assert summary["episodes"][0]["reward"]["mean"] == pytest.approx(-1 / 18), calls
        assert summary["headroom_closed"] is None


def test_kuhn_trains_on_five_a_chip_and_stalling_forfeits_the_ante():
    meta = play_one(Kuhn(), lambda ask: "raise", plain(episodes=1), opponent=always(0, 0))
    assert [turn.invalid for turn in meta.turns] == [True] * 6
    assert meta.episodes[0].reward == -5


@pytest.mark.parametrize("name", ["kuhn", "tictactoe"])
def test_no_prompt_names_the_opponent(name):
    env, pool = game(name)
    for opponent in pool:
        for seat in (0, 1):
            meta = play_one(env, opponent=opponent, seat=seat)
            assert len(meta.episodes) == 3
            assert not any(opponent.name in turn.reply.prompt for turn in meta.turns)


def test_kuhn_values_equal_the_reference(shared):
    pools = json.loads(shared("fixtures/kuhn_ceilings.json").read_text())
    assert len(pools) == 3
    for pool in pools:
        tables = [(table(*(o[point] for point in POINTS)), o["weight"]) for o in pool["opponents"]]
        for expected in pool["ceilings"]:
            values = kuhn_values.exact_values(
                tables, expected.pop("seat"), expected.pop("episodes")
            )
            assert values == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(
    ("seat", "same", "no_memory", "best"),
    [
        (0, True, 0.0833, 0.45),
        (0, False, 0.0833, 0.2426),
        (1, True, 0.1667, 0.3167),
        (1, False, 0.1667, 0.2333),
    ],
)
def test_the_shipped_kuhn_pool_has_the_papers_ceilings(seat, same, no_memory, best):
    env, pool = game("kuhn", seats=[seat])
    ceilings = env.ceilings(pool, 3, same)
    assert (ceilings.no_memory, ceilings.best) == pytest.approx((no_memory, best), abs=1e-4)


def test_tasks_follow_the_pools_weights_and_share_the_seats():
    env, pool = game("tictactoe")
    drawn = tasks.panel(env, pool, "validation", PanelSettings(tasks=8000)).tasks
    counts = Counter(task.opponent.name for task in drawn)
    assert [counts[o.name] / 500 for o in pool] == pytest.approx([8, 2, 1, 1, 1, 1, 1, 1], abs=0.25)
    assert sum(task.seat for task in drawn) / 8000 == pytest.approx(0.5, abs=0.02)
    orders = ["".join(map(str, o.player.order)) for o in pool[2:]]
    assert orders == ["402681357", "026841357", "135740268", "048261357", "246081357", "862047531"]


@pytest.mark.parametrize(
    ("seat", "moves", "reward", "ending"),
    [
        (0, "678", 10, "O O 2\n3 4 5\nX X X\nYou won"),
        (1, "67", -10, "They: 2\nX X X\n3 4 5\nO O 8\nYou lost"),
        (1, "1468", 0, "They: 7\nX O X\nX O X\nO X O\nYou drew"),
    ],
)
def test_tictactoe_in_both_seats(seat, moves, reward, ending):
    opponent, left = Opponent("o", CellOrder(order=list(range(9)))), iter(moves)
    meta = play_one(
        TicTacToe(), lambda ask: next(left), plain(episodes=1), opponent=opponent, seat=seat
    )
    assert meta.episodes[0].reward == reward
    assert meta.episodes[0].transcript.endswith(ending)
    assert f"You are {'XO'[seat]}." in meta.turns[0].reply.prompt


def test_mcts_beats_random_play_and_repeats_itself_from_a_seed():
    def random_move(ask):
        return ask.legal[int(uniform(ask.seed) * len(ask.legal))] if ask.legal else "note"

    def games():
        mcts = Opponent("mcts", MCTS())
        metas = [
            play_one(TicTacToe(), random_move, seed=s, opponent=mcts, seat=1) for s in range(10)
        ]
        return [episode for meta in metas for episode in meta.episodes]

    episodes = games()
    assert sum(episode.reward for episode in episodes) / len(episodes) < -7
    assert episodes == games()


def test_an_exact_panel_refuses_an_opponent_that_it_cannot_list():
    env, pool = game("tictactoe")
    panel = tasks.panel(env, pool, "test", PanelSettings(exact=True))
    with pytest.raises(ConfigError, match="set the panel's `exact` to false"):
        evaluate.play_panel(panel, plain(), Reflections(), Scripted(first_move).play)

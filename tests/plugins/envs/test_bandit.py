from fractions import Fraction
from functools import cache
from statistics import fmean, stdev

import pytest
from episodes import by_expert, rewards, shown
from helpers import plain, play_one

from mage_plugins.envs.bandit.environment import Bandit


def exhaustive(arms, free, paid):
    """The best value, in fractions and with no use of symmetry."""

    @cache
    def value(records):
        pull = sum(map(sum, records))
        if pull == free + paid:
            return 0
        options = []
        for arm, (wins, losses) in enumerate(records):
            chance, (before, after) = Fraction(wins + 1, wins + losses + 2), split(records, arm)
            won = (pull >= free) + value((*before, (wins + 1, losses), *after))
            options.append(
                chance * won + (1 - chance) * value((*before, (wins, losses + 1), *after))
            )
        return max(options)

    def split(records, arm):
        return records[:arm], records[arm + 1 :]

    return value(((0, 0),) * arms)


@pytest.mark.parametrize(
    ("arms", "pulls", "episodes"), [(2, 1, 2), (3, 3, 2), (4, 2, 3), (2, 5, 1)]
)
def test_the_ceilings_equal_an_exhaustive_search(arms, pulls, episodes):
    found = Bandit(arms=arms, pulls=pulls).ceilings([], episodes, True)
    assert found.best == pytest.approx(exhaustive(arms, (episodes - 1) * pulls, pulls), abs=1e-12)
    assert found.no_memory == pytest.approx(exhaustive(arms, 0, pulls), abs=1e-12)
    assert found.others["uniform"] < found.others["thompson"] < found.best < found.others["oracle"]


def test_two_arms_and_one_look_by_hand():
    found = Bandit(arms=2, pulls=1).ceilings([], 2, True)
    # After a win, Thompson keeps the arm with chance 2/3; after a loss, with 1/3.
    thompson = (2 / 3 * 2 / 3 + 1 / 3 * 1 / 2 + 1 / 3 * 1 / 3 + 2 / 3 * 1 / 2) / 2
    assert (found.no_memory, found.best) == pytest.approx((1 / 2, 7 / 12))
    assert found.others == pytest.approx({"uniform": 1 / 2, "thompson": thompson, "oracle": 2 / 3})


def test_thompson_sampling_through_the_text_earns_its_exact_value():
    env = Bandit(arms=3, pulls=3)
    earned = [sum(rewards(by_expert(env, n)[-1])) for n in range(1500)]
    exact = env.ceilings([], 3, True).others["thompson"]
    assert abs(fmean(earned) - exact) < 3 * stdev(earned) / len(earned) ** 0.5 < 0.1


def test_there_are_no_ceilings_for_a_large_bandit():
    assert Bandit(arms=2, pulls=1000).ceilings([], 3, True) is None


def test_an_arms_chance_belongs_to_the_task_whatever_the_start():
    rates = []
    for seed in range(12):
        settings = {"start": "fresh", "episodes": 2, "list_actions": False}
        env = Bandit(arms=2, pulls=100)
        meta = play_one(env, settings=plain(**settings), seed=seed)
        first, second = (episode.reward / 100 for episode in meta.episodes)
        assert abs(first - second) < 0.2
        rates.append(first)
    assert min(rates) < 0.3 and max(rates) > 0.7


def test_success_and_the_note_follow_from_what_was_paid():
    for seed in range(30):
        seen = shown(Bandit(arms=3, pulls=3), ["1", "2", "2"], seed=seed)
        one, *two = paid = rewards(seen)
        assert [each.text for each in seen[1:]] == [
            f"Arm {arm} paid {pay:.0f}" for arm, pay in zip("122", paid, strict=True)
        ]
        assert seen[-1].success == (sum(paid) >= 2)
        assert seen[-1].note == ("2" if sum(two) > one else "1" if one else "none")

import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mage_pl import Episode, Group, MetaEpisode, Normalizer, Objective, Turn, plugin
from mage_pl.algorithm import credit
from mage_plugins.normalizers import GRPO, RLOO, GiGPO
from mage_plugins.objectives import Differential


def meta(*episodes, reflect=False):
    """A meta-episode, from each episode's rewards."""
    built = MetaEpisode(None)
    for n, rewards in enumerate(episodes):
        built.turns += [Turn(n, "reflect", "reflect")] if reflect and n else []
        built.turns += [Turn(n, "act", f"s{i}", reward=r) for i, r in enumerate(rewards)]
        built.episodes.append(Episode("", sum(rewards), sum(rewards) > 0))
    return built


def assigned(*members, objective=None, normalizer=None):
    group = Group(None, list(members))
    credit.assign(group, objective or Differential(), normalizer or GiGPO())
    return group


def column(member, name):
    return [getattr(turn, name) for turn in member.turns]


def fixture_groups(shared):
    cases = [json.loads(line) for line in shared("fixtures/credit.jsonl").read_text().splitlines()]
    assert len(cases) == 60
    for case in cases:
        members = []
        for rows in case["group"]:
            turns = [Turn(r["episode"], r["kind"], r["anchor"], reward=r["reward"]) for r in rows]
            numbers = range(turns[-1].episode + 1)
            totals = [sum(t.reward for t in turns if t.episode == n) for n in numbers]
            members.append(MetaEpisode(None, [Episode("", r, r > 0) for r in totals], turns))
        objective = Differential(gamma_step=case["gamma_step"], gamma_episode=case["gamma_episode"])
        normalizer = GiGPO(step_weight=case["step_weight"], divide_by_std=case["divide_by_std"])
        yield case["group"], assigned(*members, objective=objective, normalizer=normalizer)


@pytest.mark.parametrize("key", ["score", "return", "advantage"])
def test_credit_equals_the_published_code(shared, key):
    for expected, group in fixture_groups(shared):
        for rows, member in zip(expected, group.members, strict=True):
            ours = column(member, "return_" if key == "return" else key)
            assert ours == pytest.approx([row[key] for row in rows], abs=1e-5)


@pytest.mark.parametrize(("discount", "first"), [("turn", 5.415), ("episode", 5.70)])
def test_credit_by_both_discount_rules(discount, first):
    group = assigned(meta([0, 0], [0, 10]), objective=Differential(discount=discount))
    assert column(group.members[0], "return_") == pytest.approx([first, 5.70, 9.5, 10])


def test_credit_by_the_papers_formula_over_three_episodes():
    objective = Differential(gamma_step=0.5, gamma_episode=0.1, discount="episode")
    member = assigned(meta([0, 2], [0, 6], [0, 0, 14]), objective=objective).members[0]
    assert member.turns[0].return_ == pytest.approx(0.5 * 2 + 0.1 * 0.5 * 4 + 0.01 * 0.25 * 8)


@pytest.mark.parametrize(
    ("name", "fields", "scores", "returns"),
    [
        ("differential", {"gamma_episode": 0.5}, [3, 3, 0, -7, 0, 12], [1.25, 2.5, -1, -1, 12, 12]),
        ("cumulative", {"gamma_episode": 0.5}, [3, 3, 0, -4, 0, 8], [1.5, 3, 0, 0, 8, 8]),
        (
            "cumulative",
            {"gamma_episode": 0.5, "pay_each_step": True},
            [3, 3, 0, -4, 0, 8],
            [2, 2, 0, 0, 8, 8],
        ),
        ("single_episode", {}, [3, 3, 0, -4, 0, 8], [1.5, 3, -4, -4, 8, 8]),
        ("final_episode", {}, [0, 0, 0, 0, 0, 8], [4, 8, 8, 8, 8, 8]),
        ("success_count", {}, [1, 1, 0, 0, 0, 1], [1, 2, 1, 1, 1, 1]),
    ],
)
def test_credit_of_each_objective(name, fields, scores, returns):
    objective = plugin(Objective, name, gamma_step=0.5, **fields)
    member = assigned(meta([1, 2], [-4], [8], reflect=True), objective=objective).members[0]
    assert column(member, "score") == pytest.approx(scores)
    assert column(member, "return_") == pytest.approx(returns)


@pytest.mark.parametrize(("name", "value"), [("final_episode", 8), ("success_count", 1)])
def test_credit_is_undiscounted_by_default_where_the_objective_says_so(name, value):
    group = assigned(meta([0, 0], [0, 8]), objective=plugin(Objective, name))
    assert column(group.members[0], "return_") == [value] * 4


def test_credit_of_a_penalty_reaches_both_terms_and_is_not_carried_back():
    def run(penalty, **weights):
        first, second = meta([1], [0, 2], reflect=True), meta([1], [0, 2], reflect=True)
        first.turns[2].penalty = penalty
        return assigned(first, second, normalizer=GiGPO(anchors="per_episode", **weights)).members[
            0
        ]

    clean, penalized = run(0), run(2)
    for name in ("score", "return_"):
        change = [a - b for a, b in zip(column(penalized, name), column(clean, name), strict=True)]
        assert change == pytest.approx([0, 0, -2, 0])
    assert run(2, score_weight=0).turns[2].advantage == pytest.approx(-1)
    by_score = run(2, step_weight=0).turns[2].advantage - run(0, step_weight=0).turns[2].advantage
    assert by_score == pytest.approx(-2 + 2 / 8)


def test_credit_pools_anchors_across_episodes_or_within_each():
    def step_terms(anchors):
        objective = plugin(Objective, "single_episode")
        normalizer = GiGPO(score_weight=0, step_weight=2, anchors=anchors)
        group = assigned(meta([1], [5]), meta([3], [7]), objective=objective, normalizer=normalizer)
        return column(group.members[0], "advantage")

    assert step_terms("pooled") == [-6, 2]
    assert step_terms("per_episode") == [-2, -2]


def test_credit_of_a_lone_anchor_is_zero():
    normalizer = GiGPO(score_weight=0, divide_by_std=True)
    group = assigned(meta([0, 5]), meta([1]), normalizer=normalizer)
    assert group.members[0].turns[1].advantage == 0


@pytest.mark.parametrize(
    ("normalizer", "expected"),
    [
        (GRPO(divide_by_std=False), [-2, 0, 2]),
        (GRPO(divide_by_std=True), [-1, 0, 1]),
        (RLOO(), [-3, 0, 3]),
    ],
)
def test_credit_gives_early_turns_the_meta_episodes_advantage(normalizer, expected):
    members = [meta([9], [0, last], reflect=True) for last in (1, 3, 6)]
    members[2].turns[0].penalty = 1
    group = assigned(*members, normalizer=normalizer)
    for member, value in zip(group.members, expected, strict=True):
        assert column(member, "advantage") == pytest.approx([value] * 4, abs=1e-5)


rewards = st.lists(st.lists(st.floats(-1e3, 1e3), min_size=1, max_size=3), min_size=1, max_size=3)


@pytest.mark.parametrize("normalizer", [GRPO(), GRPO(divide_by_std=False), RLOO()])
@given(episodes=rewards, size=st.integers(1, 9))
def test_credit_of_equal_outcomes_is_exactly_zero(normalizer, episodes, size):
    group = assigned(*(meta(*episodes) for _ in range(size)), normalizer=normalizer)
    assert not group.has_signal
    assert {turn.advantage for member in group.members for turn in member.turns} == {0}


@pytest.mark.parametrize("name", ["gigpo", "grpo", "rloo"])
@given(members=st.lists(rewards, min_size=1, max_size=4))
def test_credit_is_finite_and_does_not_depend_on_the_order_of_members(name, members):
    def advantages(order):
        group = assigned(
            *(meta(*m, reflect=True) for m in order), normalizer=plugin(Normalizer, name)
        )
        return [column(member, "advantage") for member in group.members]

    forward = advantages(members)
    assert forward == advantages(members[::-1])[::-1]
    assert all(math.isfinite(value) for member in forward for value in member)


def test_a_group_has_signal_when_any_episode_differs():
    assert Group(None, [meta([1], [2]), meta([2], [1])]).has_signal
    assert not Group(None, [meta([1], [2]), meta([0, 1], [2])]).has_signal

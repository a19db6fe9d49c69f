"""Properties of every registered normalizer, the grouping key, and the running moments."""

import math
from statistics import fmean, pstdev

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mage_pl import ConfigError, Group, MetaEpisode, Normalizer, Opponent, Task, Turn, plugin
from mage_pl.algorithm import credit
from mage_pl.config import registry, schema
from mage_plugins.normalizers import MRSearch


def variants():
    for name in registry.names(Normalizer):
        fields = schema.defaults(registry.load(Normalizer, name))
        yield pytest.param({"name": name}, id=name)
        if "divide_by_std" in fields:
            flipped = not fields["divide_by_std"]
            yield pytest.param({"name": name, "divide_by_std": flipped}, id=f"{name}-{flipped}")


every = pytest.mark.parametrize("given_as", list(variants()))


def members(values):
    """Each is a list of turns: an episode, an anchor, a score and a return."""
    turn = st.tuples(st.integers(0, 2), st.sampled_from("ab"), values, values)
    return st.lists(st.lists(turn, min_size=1, max_size=4), min_size=1, max_size=5)


QUARTERS = st.integers(-40, 40).map(lambda n: n / 4)  # sums of these are exact


def meta(turns, shift=0.0, **task):
    made = [
        Turn(episode, "act", anchor, score=score + shift, return_=value + shift)
        for episode, anchor, score, value in sorted(turns, key=lambda turn: turn[0])
    ]
    return MetaEpisode(Task(None, 0, **task), [], made, sum(turn[2] for turn in turns) + shift)


def advantages(given_as, rows, shift=0.0):
    normalizer = schema.read(Normalizer, given_as, "normalizer")[0]
    return normalizer.advantages(Group(Task(None, 0), [meta(turns, shift) for turns in rows]))


def close(rows):
    return [pytest.approx(row, abs=1e-6) for row in rows]


@every
@given(rows=members(QUARTERS), data=st.data())
def test_the_order_of_members_does_not_matter(given_as, rows, data):
    order, before = data.draw(st.permutations(range(len(rows)))), advantages(given_as, rows)
    assert advantages(given_as, [rows[i] for i in order]) == close(before[i] for i in order)


@every
@given(rows=members(QUARTERS), shift=st.integers(-1000, 1000))
def test_a_shift_of_all_scores_does_not_matter(given_as, rows, shift):
    if given_as["name"] == "spiral":  # its baseline starts at 0, and has yet to follow the shift
        shifted = [[value + shift for value in row] for row in advantages(given_as, rows)]
        assert advantages(given_as, rows, shift) == close(shifted)
        return
    assert advantages(given_as, rows, shift) == close(advantages(given_as, rows))


@every
@given(rows=members(st.floats(-1e12, 1e12)))
def test_every_turn_gets_a_finite_advantage(given_as, rows):
    found = advantages(given_as, rows)
    assert list(map(len, found)) == list(map(len, rows))
    assert all(math.isfinite(value) for row in found for value in row)


@pytest.mark.parametrize(
    "given_as", ["grpo", {"name": "grpo", "divide_by_std": False}, "rloo", "running"], ids=str
)
@given(rows=members(st.floats(-1e6, 1e6)), size=st.integers(1, 9))
def test_equal_outcomes_give_exactly_zero(given_as, rows, size):
    assert {value for row in advantages(given_as, rows[:1] * size) for value in row} == {0}


def scored(score, opponent="a", **task):
    return meta([(0, "a", score, score)], opponent=Opponent(opponent, None), **task)


@pytest.mark.parametrize(
    ("group_by", "pools"),
    [
        (["task"], [[1, 2], [3, 4], [5]]),
        (["opponent"], [[1, 3, 4, 5], [2]]),
        (["task", "opponent"], [[1], [2], [3, 4], [5]]),
        (["seat"], [[1, 2, 5], [3, 4]]),
        (["environment"], [[1, 2, 3, 4], [5]]),
        ([], [[1, 2, 3, 4, 5]]),
    ],
)
@pytest.mark.parametrize("name", ["gigpo", "grpo", "rloo"])
def test_group_by_decides_who_is_compared(name, group_by, pools):
    played = [
        Group(None, [scored(1), scored(2, "b")]),
        Group(None, [scored(3, seat=1), scored(4, seat=1)]),
        Group(None, [scored(5, part="other")]),
        Group(None, failures=["it crashed"]),
    ]
    regrouped = credit.regroup(played, plugin(Normalizer, name, group_by=group_by))
    assert [[member.score for member in group.members] for group in regrouped] == pools


def step(normalizer, *metas):
    groups = credit.regroup([Group(None, list(metas))], normalizer)
    return [row[0] for group in groups for row in normalizer.advantages(group)]


@given(steps=st.lists(st.lists(QUARTERS, min_size=1, max_size=4), min_size=1, max_size=4))
def test_running_keeps_the_mean_and_variance_of_each_opponent_apart(steps):
    running, seen = plugin(Normalizer, "running", decay=1), []
    for scores in steps:
        found = step(running, *map(scored, scores), scored(1000, "b"))
        seen += scores
    mean, std = fmean(seen), pstdev(seen)
    assert found == pytest.approx([*((s - mean) / (std + 1e-6) for s in steps[-1]), 0], abs=1e-6)
    expected = {"mean/a": mean, "std/a": std, "mean/b": 1000, "std/b": 0}
    assert running.metrics() == pytest.approx(expected, abs=1e-6)


def test_running_forgets_by_its_decay_and_cannot_group_by_task():
    running = plugin(Normalizer, "running", decay=0.5)
    step(running, scored(0), scored(0))
    step(running, scored(4))
    assert running.metrics() == {"mean/a": 2, "std/a": 2}
    with pytest.raises(ConfigError, match="cannot hold `task`"):
        plugin(Normalizer, "running", group_by=["task"])


@pytest.mark.parametrize(
    ("gamma", "rewards", "expected"),
    [
        (1, [[0, 1], [0, 0]], [[1, 1], [-1, -1]]),
        (0.5, [[0, 1], [0, 0]], [[0.5, 1], [-0.5, -1]]),
        (1, [[1], [0, 1], [0, 0, 1]], [[1], [0.5, 1], [-1.5, -1, 0]]),
    ],
)
def test_mr_search_sums_the_leads_of_this_episode_and_later_ones(gamma, rewards, expected):
    turns = [[Turn(n, "act", "", reward=paid) for n, paid in enumerate(row)] for row in rewards]
    group = Group(None, [MetaEpisode(None, [], row) for row in turns])
    assert MRSearch(gamma=gamma).advantages(group) == [pytest.approx(row) for row in expected]


def test_mr_search_credits_a_reflection_as_the_episode_that_reads_it():
    def member(first, second):
        acts = Turn(0, "act", "", reward=first), Turn(1, "act", "", reward=second)
        return MetaEpisode(None, [], [acts[0], Turn(1, "reflect", ""), acts[1]])

    assert MRSearch().advantages(Group(None, [member(1, 1), member(0, 0)]))[0] == [2, 1, 1]


def test_the_running_moments_of_a_leagues_snapshots_share_their_tags():
    running = plugin(Normalizer, "running")
    for step in (10, 20):
        played = meta([(0, "a", step, 0)], opponent=Opponent(f"snapshot_{step}", None))
        running.advantages(Group(None, [played]))
    assert running.metrics() == {"mean/snapshot": 20, "std/snapshot": 0}

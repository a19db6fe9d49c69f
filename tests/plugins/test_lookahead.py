"""Each term of the lookahead estimator, on games small enough to work out by hand."""

import pytest

from mage_pl import (
    ConfigError,
    Episode,
    Group,
    MetaEpisode,
    Normalizer,
    Objective,
    Task,
    Turn,
    plugin,
)
from mage_pl.algorithm import credit


def match(*episodes, task=0):
    """An episode is its note, then an (anchor, action, reward) for each move."""
    meta = MetaEpisode(Task(None, task))
    for number, (note, *moves) in enumerate(episodes):
        if number:
            meta.turns.append(Turn(number, "reflect", "reflect"))
        meta.turns += [Turn(number, "act", a, action=m, reward=r) for a, m, r in moves]
        reward = sum(move[2] for move in moves)
        meta.episodes.append(Episode("", reward, reward > 0, note))
    return meta


def only(term, metas, **fields):
    terms = "step", "move", "first_move", "note"
    fields = {"prior": 0, **{f"{name}_weight": float(name == term) for name in terms}, **fields}
    return plugin(Normalizer, "lookahead", **fields).advantages(Group(None, metas))


def test_a_move_is_not_blamed_for_a_blunder_after_it():
    bet = "", ("queen", "bet", 1)
    call, fold = (
        ("", ("queen", "check", 0), ("facing", *end)) for end in (("call", 2), ("fold", -2))
    )
    # Checking earned 0 on average, and betting 1. But checking is worth 2.
    found = only("move", [match(bet), match(bet), match(call), match(fold)])
    assert found == [[-0.5], [-0.5], [0.5, 2], [0.5, -2]]


def test_luck_is_averaged_over_all_episodes_and_the_first_is_free_to_explore():
    def pulls(*pairs):
        return match(*(("", ("start", arm, paid)) for arm, paid in pairs))

    metas = [pulls(("a", 4), ("a", 0)), pulls(("b", 0), ("b", 2))]
    assert only("move", metas) == [[0, 0, 0.5], [0, 0, -0.5]]
    assert only("first_move", metas) == [[0.5, 0, 0], [-0.5, 0, 0]]


def test_a_state_that_was_seen_once_is_compared_with_its_depth():
    metas = [match(("", (state, "move", paid))) for state, paid in (("here", 10), ("there", 0))]
    assert only("move", metas) == [[0], [0]]
    assert only("move", metas, prior=4) == [[4], [-4]]


def doors(task, prize, first, note, second):
    later = "", ("doors", second, 4 * (second == prize))
    return match((note, ("start", first, 0)), later, task=task)


def test_a_first_episode_gains_by_a_note_that_tells_the_tasks_apart():
    """Nobody reads the notes yet, so the returns say nothing for looking."""
    metas = [
        doors(task, prize, first, note, second)
        for task, prize in enumerate("LLR")
        for first, note in (("look", f"it is {prize}"), ("wait", "no idea"))
        for second in "LR"
    ]
    firsts = [row[0] for row in only("note", metas)]
    # With no idea, left is the best guess. So looking matters only where the prize is right.
    assert firsts == [0] * 8 + [2, 2, -2, -2]
    assert {value for row in only("note", metas) for value in row[1:]} == {0}


def test_its_step_term_is_the_local_estimator():
    metas = [doors(0, "L", first, "", second) for first in ("look", "wait") for second in "LLR"]
    group, objective = Group(None, metas), plugin(Objective, "differential")
    credit.assign(group, objective, plugin(Normalizer, "local"))
    expected = [[turn.advantage for turn in meta.turns] for meta in metas]
    assert any(map(any, expected))
    assert only("step", metas) == expected


def test_group_by_decides_whose_episodes_are_joined():
    metas = [match(("", ("start", arm, paid)), task=paid) for arm, paid in (("a", 0), ("b", 2))]
    assert only("move", metas) == [[0], [0]]
    assert only("move", metas, group_by=["opponent"]) == [[-1], [1]]


def test_a_state_that_comes_again_does_not_feed_on_itself():
    circling = "", *[("here", "stay", 1)] * 2000
    found = only("move", [match(circling), match(("", ("here", "leave", 0)))])
    assert (found[0][0], found[1]) == (1000, [-1000])


def test_a_negative_weight_is_refused():
    with pytest.raises(ConfigError, match="note_weight"):
        plugin(Normalizer, "lookahead", note_weight=-1)

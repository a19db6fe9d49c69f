import re
from collections import Counter
from dataclasses import replace

import pytest

from mage_pl import Chance, ConfigError, Task
from mage_plugins.envs.long_sums import LongSums


def posed(task, seed=0):
    game = task.env.play(task, Chance(seed), Chance(0))
    seen = next(game)
    return game, seen, [int(n) for n in re.findall(r"\d+", seen.text.splitlines()[0])]


def marked(task, reply):
    with pytest.raises(StopIteration) as end:
        posed(task)[0].send(reply)
    return end.value.value


@pytest.mark.parametrize(
    ("reply", "right"),
    [
        ("{}", True),
        ("1+2=3\nSo it is {}.", True),
        ("\\boxed{{{}}}", True),
        ("{} or 1", False),
        ("-{}", False),
        ("{}.5", False),
        ("0.{}", False),
        ("1,{}", False),
    ],
)
def test_the_last_number_is_the_answer(reply, right):
    task = Task(LongSums(), 0)
    outcome = marked(task, reply.format(sum(posed(task)[2])))
    assert (outcome.success, outcome.reward, outcome.invalid) == (right, right, False)
    assert marked(task, "No idea").invalid


@pytest.mark.parametrize(("share", "lines"), [(0, 0), (0.1, 0), (0.5, 3), (0.999, 5), (1, 5)])
def test_a_hint_is_the_start_of_the_working_and_the_expert_writes_the_rest(share, lines):
    env = LongSums(additions=(6, 6))
    _, bare, terms = posed(task := Task(env, 0))
    working = env.expert(task, [[bare]]).splitlines()
    assert working[0] == f"{terms[0]}+{terms[1]}={terms[0] + terms[1]}" and len(working) == 6
    _, seen, _ = posed(hinted := replace(task, hint=share))
    assert seen.text == bare.text + seen.hint and str(sum(terms)) not in seen.text
    assert seen.hint.splitlines()[2:] == working[:lines]
    assert (rest := env.expert(hinted, [[seen]])).splitlines() == working[lines:]
    assert marked(hinted, rest).success


def test_no_order_of_a_held_out_sum_is_trained_on():
    env = LongSums(additions=(2, 2))
    train, validation, test = (
        {tuple(sorted(posed(Task(env, 0, split), seed)[2])) for seed in range(600)}
        for split in ("train", "validation", "test")
    )
    assert len(test) > 100 and not (train & test or train & validation or validation & test)


def test_the_first_term_does_not_give_the_total_away():
    task = Task(LongSums(additions=(7, 7)), 0)
    added = Counter(sum(posed(task, seed)[2][1:]) for seed in range(500))
    assert max(added.values()) < 0.15 * 500
    with pytest.raises(ConfigError, match="additions"):
        LongSums(additions=(1, 8))

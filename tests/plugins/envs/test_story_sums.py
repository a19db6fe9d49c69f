import re
from collections import Counter, defaultdict
from dataclasses import replace
from statistics import fmean

import pytest

from mage_pl import Chance, ConfigError, Task
from mage_plugins.envs.story_sums import StorySums

LOSSES = {"loses", "spends", "pays", "drops", "sends", "wastes", "dumps", "burns"}


def posed(task, seed=0):
    game = task.env.play(task, Chance(seed), Chance(0))
    seen = next(game)
    told = re.findall(r"(\w+) (\d+)", seen.text.splitlines()[0])
    return game, seen, [-int(n) if verb in LOSSES else int(n) for verb, n in told]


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
    task = Task(StorySums(), 0)
    outcome = marked(task, reply.format(sum(posed(task)[2])))
    assert (outcome.success, outcome.reward, outcome.invalid) == (right, right, False)
    assert marked(task, "No idea").invalid


@pytest.mark.parametrize(("share", "lines"), [(0, 0), (0.1, 0), (0.5, 3), (0.999, 5), (1, 5)])
@pytest.mark.parametrize("scrambled", [False, True])
def test_a_hint_is_the_start_of_the_working_and_the_expert_writes_the_rest(share, lines, scrambled):
    env = StorySums(events=(6, 6), scrambled=scrambled)
    _, bare, _ = posed(task := Task(env, 0))
    assert len(working := env.expert(task, [[bare]]).splitlines()) == 6
    _, seen, _ = posed(hinted := replace(task, hint=share))
    assert seen.text == bare.text + seen.hint and seen.hint.splitlines()[2:] == working[:lines]
    assert (rest := env.expert(hinted, [[seen]])).splitlines() == working[lines:]
    assert marked(hinted, rest).success


def test_the_working_is_true_and_stays_within_two_digits():
    env = StorySums(events=(9, 9))
    for seed in range(200):
        _, seen, terms = posed(task := Task(env, seed), seed)
        lines = re.findall(r": (\d\d?)([+-]\d)=(\d\d?)$", env.expert(task, [[seen]]), re.M)
        expected = [(sum(terms[:n]), terms[n], sum(terms[: n + 1])) for n in range(1, 10)]
        assert [tuple(map(int, line)) for line in lines] == expected


def test_scrambled_tasks_tell_nothing_of_a_verbs_sign():
    env, signs = StorySums(scrambled=True), defaultdict(list)
    for seed in range(600):
        working = env.expert(task := Task(env, seed), [[posed(task, seed)[1]]])
        for verb, sign in re.findall(r"She (\w+) \d: \d+([+-])", working):
            signs[verb].append(sign == "+")
    assert len(signs) == 16 and all(0.4 < fmean(adds) < 0.6 for adds in signs.values())


def test_no_order_of_a_held_out_problem_is_trained_on():
    def told(split, seed):
        text = posed(Task(StorySums(events=(2, 2)), 0, split), seed)[1].text
        return frozenset(re.findall(r"\w+ \d+", text))

    train, validation, test = (
        {told(split, seed) for seed in range(2000)} for split in ("train", "validation", "test")
    )
    assert len(test) > 1000 and not (train & test or train & validation or validation & test)


def test_no_constant_answer_does_well():
    totals = Counter(sum(posed(Task(StorySums(), 0), seed)[2]) for seed in range(2000))
    assert max(totals.values()) < 0.05 * 2000


def test_more_events_than_amounts_are_refused():
    with pytest.raises(ConfigError, match="events"):
        StorySums(events=(1, 10))

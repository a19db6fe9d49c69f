"""`mage ceiling`."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from helpers import ROOT

from mage_plugins.envs.kuhn import values
from mage_plugins.players import KuhnTable

POINTS = ("open", "after_pass", "after_bet", "after_pass_bet")


def table(*chances, **more):
    return {**{point: list(chances) for point in POINTS}, **more}


def ceiling(mage, pool, episodes=3, seat=0, status=0):
    Path("pool").write_text(pool if isinstance(pool, str) else json.dumps(pool, indent="\t"))
    result = mage(
        "ceiling", "pool", "--episodes", episodes, "--seat", seat, "--json", status=status
    )
    return result.err if status else json.loads(result.out)


def test_every_reference_value(mage, shared):
    cases = json.loads(shared("fixtures/kuhn_ceilings.json").read_text())
    assert sum(len(case["ceilings"]) for case in cases) >= 18
    for case in cases:
        for expected in case["ceilings"]:
            for pool in (case["opponents"], case, yaml.safe_dump(case["opponents"])):
                assert ceiling(mage, pool, expected["episodes"], expected["seat"]) == expected


def test_the_table_for_people(mage):
    Path("pool.yaml").write_text(yaml.safe_dump([table(0, 0, 0)]))
    assert "no_memory       +1.0000" in mage("ceiling", "pool.yaml").out  # they always fold


@pytest.mark.parametrize(("opponents", "hands"), [(1, 6), (1, 10**9), (6, 5), (51, 4)])
def test_too_much_is_refused_before_any_work(mage, monkeypatch, opponents, hands):
    monkeypatch.delattr(values, "exact_values")
    assert "too large" in ceiling(mage, [table(0.1, 0.5, 0.9)] * opponents, hands, status=2)


def test_opponents_with_no_weight_cost_nothing():
    player = KuhnTable(**table(0.1, 0.5, 0.9))
    assert values.feasible([(player, 1.0)] * 5 + [(player, 0.0)] * 9, 5)


@pytest.mark.parametrize(
    ("pool", "hands", "message"),
    [
        ([], 3, "at least one opponent"),
        ("", 3, "must hold a list"),
        ("7", 3, "pool"),
        ("a: [", 3, "pool, line"),
        ([table(0, 0, 1, weight=0)], 3, "weight above 0"),
        ([table(0, 0, 1, weight=-1)], 3, "must not be negative"),
        ([table(0, 0, 2)], 3, "from 0 to 1"),
        ([table(0, 1)], 3, "open must be"),
        ([{"open": [0, 0, 1]}], 3, "after_pass is required"),
        ([table(0, 0, 1, opne=1)], 3, "did you mean 'open'"),
        ([table(0, 0, 1)], 0, "at least 1"),
    ],
)
def test_mistakes_are_named(mage, pool, hands, message):
    assert message in ceiling(mage, pool, hands, status=2)


def test_quick_commands_import_nothing_slow():
    Path("pool.json").write_text(json.dumps([table(0, 0, 1)]))
    code = (
        "import sys; from mage_pl.cli.main import main\n"
        "for args in ('ceiling pool.json', 'plugins', 'try --config kuhn_tiny', 'check kuhn'):\n"
        "    assert main(args.split()) == 0\n"
        "assert not {'torch', 'scipy', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, input=b"", stdout=subprocess.DEVNULL)


def test_the_docs_example_shows_that_a_fourth_hand_helps_against_mixed_strategies(mage):
    blocks = re.findall(r"```yml\n(.*?)```", (ROOT / "docs/guides/report.md").read_text(), re.S)
    (pool,) = (block for block in blocks if "after_pass" in block)
    three, four = ceiling(mage, pool, 3), ceiling(mage, pool, 4)
    assert four["no_memory"] < three["fresh_deals"] < four["fresh_deals"] < four["knows_opponent"]

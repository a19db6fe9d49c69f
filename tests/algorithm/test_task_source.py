"""Drawing a step's tasks."""

from dataclasses import dataclass
from itertools import cycle

from helpers import game

from mage_pl import Curriculum
from mage_pl.algorithm.task_source import TaskSource
from mage_pl.config.sections import DataConfig


def test_each_mixed_group_draws_from_the_opponents_of_its_own_task():
    env, pool = game("kuhn")
    pools = cycle([pool[:2], pool[2:]])

    @dataclass
    class Alternating(Curriculum):
        def choose(self, draw, step):
            chosen = draw(opponents=next(pools))
            draw(opponents=pool)  # a candidate that is not taken
            return chosen

    source = TaskSource(DataConfig(env, None, Alternating(), groups=2, mix_opponents=True), seed=0)
    met = [{source.vary(task, n).opponent_name for n in range(32)} for task in source.batch(0)]
    assert met == [{"conservative", "aggressive"}, {"intermediate"}]

"""What is trained on, and when."""

from collections.abc import Callable
from dataclasses import dataclass

from mage_pl import Curriculum, Task


@dataclass
class Uniform(Curriculum):
    """Trains on tasks as they are drawn."""

    def choose(self, draw: Callable[[], Task], step: int) -> Task:
        return draw()

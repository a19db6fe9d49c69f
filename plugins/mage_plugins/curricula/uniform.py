"""No curriculum."""

from dataclasses import dataclass

from mage_pl import Curriculum, Draw, Task


@dataclass
class Uniform(Curriculum):
    """Trains on tasks as they are drawn."""

    def choose(self, draw: Draw, step: int) -> Task:
        return draw()

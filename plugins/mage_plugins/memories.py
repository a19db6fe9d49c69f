"""What earlier episodes leave in the prompt."""

from collections.abc import Sequence
from dataclasses import dataclass

from mage_pl import Episode, Memo, Memory


@dataclass
class Reflections(Memory):
    """All earlier reflections, as in the paper."""

    reflects = True

    def recall(self, episodes: Sequence[Episode]) -> list[Memo]:
        return [Memo(f"Note {n + 1}", e.reflection, episode=n) for n, e in enumerate(episodes)]


@dataclass
class Transcripts(Memory):
    """The earlier episodes as the agent saw them. No reflection is written."""

    def recall(self, episodes: Sequence[Episode]) -> list[Memo]:
        return [Memo(f"Episode {n + 1}", e.transcript, episode=n) for n, e in enumerate(episodes)]


@dataclass
class Both(Memory):
    """Each earlier episode, followed by the reflection on it."""

    reflects = True

    def recall(self, episodes: Sequence[Episode]) -> list[Memo]:
        pairs = zip(Transcripts().recall(episodes), Reflections().recall(episodes), strict=True)
        return [memo for pair in pairs for memo in pair]


@dataclass
class GrowingChat(Memory):
    """ORBIT: one chat that holds every observation and every whole reply."""

    chat = True

    def recall(self, episodes: Sequence[Episode]) -> list[Memo]:
        return [
            Memo(f"Episode {n}", episode.dialogue[-1].content, episode.dialogue[:-1])
            for n, episode in enumerate(episodes, 1)
        ]


@dataclass
class NoMemory(Memory):
    """Nothing: every episode starts as the first did."""

    def recall(self, episodes: Sequence[Episode]) -> list[Memo]:
        return []

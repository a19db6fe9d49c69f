"""Memento's case bank (arXiv 2508.16153), with its untrained retrieval by similarity."""

from collections.abc import Sequence
from dataclasses import dataclass

from mage_pl import Episode, Memo, Memory, Step, require_positive
from mage_plugins.retrieval import embedder, index

_SHOWN_CHARACTERS = 1000
_Case = tuple[Step, float, bool]  # a move, and the reward and success of its episode


@dataclass(kw_only=True)
class Memento(Memory):
    """Earlier moves with their rewards: those made in the states most like the present one.

    Args:
        top_k: Cases shown for a move.
        embedder: A sentence-transformers model, by name or folder.
    """

    top_k: int = 4
    embedder: str = embedder.DEFAULT

    def __post_init__(self) -> None:
        require_positive(self, "top_k")

    def prepare(self) -> None:
        embedder.load(self.embedder)

    def recall(self, episodes: Sequence[Episode]) -> list[Memo]:
        return self._memos(_bank(episodes), len(episodes))

    def retrieve(self, episodes: Sequence[Episode], observation: str) -> list[Memo]:
        found = index.nearest(self.embedder, _entries, episodes, observation, self.top_k)
        return self._memos({case: n for _, case, n in sorted(found)}, len(episodes))

    def _memos(self, bank: dict[_Case, int], episodes: int) -> list[Memo]:
        """One for each episode that has a case, and for the last few that have none."""
        shown = {*bank.values(), *range(max(episodes - self.top_k - 1, 1), episodes + 1)}
        texts: dict[int, list[str]] = {number: [] for number in sorted(shown)}
        for (step, reward, success), number in bank.items():
            texts[number].append(
                f"\nState: {embedder.clipped(step.observation, _SHOWN_CHARACTERS)}"
                f"\nAction: {embedder.clipped(step.action or 'no valid move', _SHOWN_CHARACTERS)}"
                f"\nEpisode's reward: {reward:g} ({'success' if success else 'failure'})"
            )
        return [Memo(f"Cases of episode {n}", "".join(t) or "none") for n, t in texts.items()]


def _entries(episodes: Sequence[Episode]) -> index.Entries:
    cases = enumerate(_bank(episodes).items())
    return [(case[0].observation, (place, case, number)) for place, (case, number) in cases]


def _bank(episodes: Sequence[Episode]) -> dict[_Case, int]:
    """Each distinct case, with the last episode that had it. The newest is last."""
    bank: dict[_Case, int] = {}
    for number, episode in enumerate(episodes, 1):
        for step in episode.steps:
            case = step, episode.reward, episode.success
            bank.pop(case, None)
            bank[case] = number
    return bank

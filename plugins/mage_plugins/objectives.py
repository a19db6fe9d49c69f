"""What a meta-episode is trained to maximize."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from mage_pl import Episode, MetaEpisode, Objective, require_range
from mage_pl.support import Discount, discounted_returns, paid_at_episode_ends


@dataclass(kw_only=True)
class Discounted(Objective):
    """An objective that pays each episode's score at its last action. Subclasses give `scores`."""

    gamma_step: float = 0.95
    gamma_episode: float = 0.6
    discount: Discount = "turn"

    def __post_init__(self) -> None:
        require_range(self, "gamma_step", "gamma_episode", high=1)

    def returns(self, meta: MetaEpisode, scores: Sequence[float]) -> list[float]:
        payments = self._payments(meta, scores)
        return discounted_returns(
            meta.turns, payments, self.gamma_step, self.gamma_episode, self.discount
        )

    def _payments(self, meta: MetaEpisode, scores: Sequence[float]) -> list[float]:
        return paid_at_episode_ends(meta.turns, scores)


@dataclass(kw_only=True)
class Differential(Discounted):
    """MAGE: each episode scores its gain over the one before."""

    def scores(self, episodes: Sequence[Episode]) -> list[float]:
        rewards = [episode.reward for episode in episodes]
        return [now - before for now, before in zip(rewards, [0.0, *rewards], strict=False)]


@dataclass(kw_only=True)
class Cumulative(Discounted):
    """LaMer: each episode scores its reward, and later rewards are carried back."""

    pay_each_step: bool = False  # as LaMer's code does, in place of at the last action

    def scores(self, episodes: Sequence[Episode]) -> list[float]:
        return [episode.reward for episode in episodes]

    def _payments(self, meta: MetaEpisode, scores: Sequence[float]) -> list[float]:
        if self.pay_each_step:
            return [turn.reward for turn in meta.turns]
        return super()._payments(meta, scores)


@dataclass(kw_only=True)
class SingleEpisode(Cumulative):
    """Each episode scores its reward, and nothing is carried back."""

    gamma_episode: float = field(default=0.0, init=False)
    discount: Discount = field(default="turn", init=False)


@dataclass(kw_only=True)
class _Undiscounted(Discounted):
    gamma_step: float = 1.0
    gamma_episode: float = field(default=1.0, init=False)


@dataclass(kw_only=True)
class FinalEpisode(_Undiscounted):
    """Only the last episode's reward counts, undiscounted."""

    def scores(self, episodes: Sequence[Episode]) -> list[float]:
        return [0.0] * (len(episodes) - 1) + [episodes[-1].reward]


@dataclass(kw_only=True)
class SuccessCount(_Undiscounted):
    """ORBIT: each won episode scores 1, undiscounted."""

    def scores(self, episodes: Sequence[Episode]) -> list[float]:
        return [float(episode.success) for episode in episodes]

"""Scripted opponents for OpenSpiel games."""

from dataclasses import dataclass

import pyspiel

from mage_pl import Chance, ConfigError, Player, require_positive, require_range

_ByCard = tuple[float, float, float]
_MCTS_MEMORY_MB = 1000


@dataclass(kw_only=True)
class RandomPlayer(Player):
    """Takes any legal move."""

    def act(self, state: pyspiel.State, luck: Chance) -> int:
        return int(luck.choice(state.legal_actions()))


@dataclass(kw_only=True)
class KuhnTable(Player):
    """Kuhn poker: its chance to bet or call with Jack, Queen and King, at each point of a hand."""

    open: _ByCard
    after_pass: _ByCard
    after_bet: _ByCard
    after_pass_bet: _ByCard

    def __post_init__(self) -> None:
        for point, chances in vars(self).items():
            if not all(0 <= chance <= 1 for chance in chances):
                raise ConfigError(f"{point} must hold chances from 0 to 1, got {list(chances)}")

    def chance_to_bet(self, card: int, moves: tuple[int, ...]) -> float:
        """Cards count from 0 for the Jack; a move is 0 for a pass and 1 for a bet."""
        points: dict[tuple[int, ...], _ByCard] = {
            (): self.open,
            (0,): self.after_pass,
            (1,): self.after_bet,
            (0, 1): self.after_pass_bet,
        }
        return points[moves][card]

    def act(self, state: pyspiel.State, luck: Chance) -> int:
        history = state.history()
        bet = self.chance_to_bet(history[state.current_player()], tuple(history[2:]))
        return luck.choice((0, 1), (1 - bet, bet))

    def plays(self, game: str) -> bool:
        return game == "kuhn_poker"


@dataclass(kw_only=True)
class CellOrder(Player):
    """Tic-Tac-Toe: takes the first free cell of a fixed order. Cells are 0 to 8, by rows."""

    order: list[int]

    def __post_init__(self) -> None:
        if sorted(self.order) != list(range(9)):
            raise ConfigError(f"order must hold each of the cells 0 to 8 once, got {self.order}")

    def act(self, state: pyspiel.State, luck: Chance) -> int:
        return int(min(state.legal_actions(), key=self.order.index))

    def plays(self, game: str) -> bool:
        return game == "tic_tac_toe"


@dataclass(kw_only=True)
class MCTS(Player):
    """Monte Carlo tree search with random rollouts, for games that hide nothing."""

    simulations: int = 100
    uct: float = 1.4
    rollouts: int = 1
    solve: bool = True

    def __post_init__(self) -> None:
        require_range(self, "simulations", low=2)  # the first only visits the root
        require_positive(self, "rollouts")
        require_range(self, "uct")

    def act(self, state: pyspiel.State, luck: Chance) -> int:
        evaluator = pyspiel.RandomRolloutEvaluator(self.rollouts, luck.seed() % 2**31)
        bot = pyspiel.MCTSBot(
            game=state.get_game(),
            evaluator=evaluator,
            uct_c=self.uct,
            max_simulations=self.simulations,
            max_memory_mb=_MCTS_MEMORY_MB,
            solve=self.solve,
            seed=luck.seed() % 2**31,
            verbose=False,
        )
        return int(bot.step(state))

    def plays(self, game: str) -> bool:
        information = pyspiel.load_game(game).get_type().information
        return bool(information == pyspiel.GameType.Information.PERFECT_INFORMATION)

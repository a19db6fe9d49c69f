"""Scripted opponents for OpenSpiel games."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain, islice, repeat
from typing import Any

import pyspiel

from mage_pl import Chance, ConfigError, Observation, Player, require_positive, require_range
from mage_plugins.minimax import best_moves

_ByCard = tuple[float, float, float]
_MCTS_MEMORY_MB = 1000
_SOLVABLE = ("kuhn_poker", "leduc_poker")  # CFR walks the whole game in every iteration


@dataclass(kw_only=True)
class RandomPlayer(Player):
    """Takes any legal move, in any game that lists them."""

    def act(self, state: Any, luck: Chance) -> Any:
        if hasattr(state, "legal_actions"):
            return luck.choice(list(state.legal_actions()))
        if isinstance(state, Observation) and state.actions:
            return luck.choice(state.actions)
        raise ConfigError(
            f"the `random` player cannot find the moves in a {type(state).__name__}: give `act` an "
            "Observation with actions, or a state with legal_actions(); or set data.population"
        )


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

    def mutated(self, chance: Chance) -> Player:
        def nudged(value: float) -> float:
            return min(max(value + chance.choice((-0.25, 0, 0, 0.25)), 0), 1)

        points: dict[str, Any] = {k: tuple(map(nudged, row)) for k, row in vars(self).items()}
        return KuhnTable(**points)

    def plays(self, game: str) -> bool:
        return game == "kuhn_poker"


@dataclass(kw_only=True)
class KuhnCounter(Player):
    """Kuhn poker, with a memory: calls with a Queen once bet at, and bluffs once folded to."""

    def __post_init__(self) -> None:
        self._seat, self._was_bet_at, self._was_folded_to = 0, False, False

    def lineup(self) -> Iterator[Player]:
        return repeat(KuhnCounter())

    def act(self, state: pyspiel.State, luck: Chance) -> int:
        self._seat, history = state.current_player(), state.history()
        card, facing_a_bet = history[self._seat], any(history[2:])
        if facing_a_bet:
            return int(card == 2 or (card == 1 and self._was_bet_at))
        return int(card == 2 or self._was_folded_to)

    def finish(self, state: pyspiel.State) -> None:
        moves = state.history()[2:]
        if 1 in moves and moves.index(1) % 2 != self._seat:
            self._was_bet_at = True
        elif moves[-2:] == [1, 0]:
            self._was_folded_to = True

    def plays(self, game: str) -> bool:
        return game == "kuhn_poker"


@dataclass(kw_only=True)
class CFR(Player):
    """Kuhn or Leduc poker: near equilibrium, by counterfactual regret minimization (CFR+)."""

    iterations: int = 1000

    def __post_init__(self) -> None:
        require_positive(self, "iterations")

    def act(self, state: pyspiel.State, luck: Chance) -> int:
        policy = _average_policy(str(state.get_game()), self.iterations)
        return int(luck.choice(*zip(*policy[state.information_state_string()], strict=True)))

    def kuhn_table(self) -> KuhnTable:
        policy = _average_policy("kuhn_poker()", self.iterations)
        points = {"open": "", "after_pass": "p", "after_bet": "b", "after_pass_bet": "pb"}
        table: dict[str, Any] = {
            point: tuple(dict(policy[f"{card}{moves}"])[1] for card in range(3))
            for point, moves in points.items()
        }
        return KuhnTable(**table)

    def plays(self, game: str) -> bool:
        return game.partition("(")[0] in _SOLVABLE


@cache
def _average_policy(game: str, iterations: int) -> dict[str, list[tuple[int, float]]]:
    solver = pyspiel.CFRPlusSolver(pyspiel.load_game(game))
    for _ in range(iterations):
        solver.evaluate_and_update_policy()
    return dict(solver.tabular_average_policy().policy_table())


@dataclass(kw_only=True)
class CellOrder(Player):
    """Tic-Tac-Toe: takes the first free cell of a fixed order. Cells are 0 to 8, by rows."""

    order: list[int]

    def __post_init__(self) -> None:
        if sorted(self.order) != list(range(9)):
            raise ConfigError(f"order must hold each of the cells 0 to 8 once, got {self.order}")

    def act(self, state: pyspiel.State, luck: Chance) -> int:
        return int(min(state.legal_actions(), key=self.order.index))

    def mutated(self, chance: Chance) -> Player:
        order, at = list(self.order), chance.choice(range(8))
        order.insert(at, order.pop(chance.choice(range(at + 1, 9))))
        return CellOrder(order=order)

    def plays(self, game: str) -> bool:
        return game == "tic_tac_toe"


@dataclass(kw_only=True)
class Minimax(Player):
    """Any best move, or with chance `noise` any move. Beyond Tic-Tac-Toe it needs a `depth`."""

    noise: float = 0.0
    depth: int | None = None

    def __post_init__(self) -> None:
        require_range(self, "noise", high=1)
        require_positive(self, "depth")

    def act(self, state: pyspiel.State, luck: Chance) -> int:
        careless = luck.choice((False, True), (1 - self.noise, self.noise))
        moves = state.legal_actions() if careless else best_moves(state, self.depth)
        return int(luck.choice(moves))

    def mutated(self, chance: Chance) -> Player:
        return replace(self, noise=min(max(self.noise + chance.choice((-0.1, 0.1)), 0), 1))

    def plays(self, game: str) -> bool:
        loaded = pyspiel.load_game(game)
        certain = loaded.get_type().chance_mode == pyspiel.GameType.ChanceMode.DETERMINISTIC
        searchable = certain and loaded.num_players() == 2 and _hides_nothing(game)
        return game == "tic_tac_toe" or (self.depth is not None and searchable)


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

    def mutated(self, chance: Chance) -> Player:
        simulations = round(self.simulations * chance.choice((0.8, 1.25)))
        return replace(self, simulations=max(simulations, 2))

    def plays(self, game: str) -> bool:
        return _hides_nothing(game)


@dataclass(kw_only=True)
class Switch(Player):
    """Changes in mid-match: `first` plays the first `after` episodes, and `then` the rest."""

    first: Player
    then: Player
    after: int = 1

    def __post_init__(self) -> None:
        require_positive(self, "after")

    def lineup(self) -> Iterator[Player]:
        return chain(islice(self.first.lineup(), self.after), self.then.lineup())

    def act(self, state: Any, luck: Chance) -> Any:
        return self.first.act(state, luck)

    def prepare(self) -> None:
        self.first.prepare()
        self.then.prepare()

    def plays(self, game: str) -> bool:
        return self.first.plays(game) and self.then.plays(game)


def _hides_nothing(game: str) -> bool:
    information = pyspiel.load_game(game).get_type().information
    return bool(information == pyspiel.GameType.Information.PERFECT_INFORMATION)

"""Mends for the faults of single games in TextArena 0.7.4, made on each instance."""

from collections.abc import Callable
from typing import Any


def mend_setup(game: Any) -> None:
    """Call this before `reset`."""
    if type(game).__name__ == "WordChainsEnv":  # a set's order, which differs in every process
        game.word_list.sort()


def mend(game: Any) -> None:
    """Call this after `reset`, which makes the state."""
    state = game.state

    def set_invalid_move(*args: Any, **kwargs: Any) -> Any:
        """Countdown, Cryptarithm, Slitherlink and ThreeCardMonte swap the reason and the reward."""
        swapped = len(args) == 2 and isinstance(args[1], str)
        return type(state).set_invalid_move(state, *(args[::-1] if swapped else args), **kwargs)

    state.set_invalid_move = set_invalid_move
    if own := _MENDS.get(type(game).__name__):
        own(game)


def moves(game: Any, seat: int, text: str, listed: tuple[str, ...]) -> tuple[str, ...]:
    """The moves to offer, where those that a game's text lists are not the right ones."""
    match type(game).__name__:
        case "IndianPokerEnv":  # it lists patterns, such as [bet X]
            return ()
        case "OthelloEnv" if "No valid moves" in text:
            return ("[pass]",)
    return listed


def lowest_reward(game: Any) -> float:
    """Of a game for one that is played to its end."""
    match type(game).__name__:
        case "LightsOutEnv":  # its progress is negative once more lights are on than at first
            return float(1 - game.size**2 / max(game._initial_on, 1))
        case "UltimateTexasHoldemEnv":
            return -1.0
    return 0.0


def _bandit(game: Any) -> None:
    """No button ever wins, and each pays its regret."""
    chances = game.state.game_state["ground_truth"]
    game._regret = lambda button: float(chances[button] == max(chances.values()))


def _fifteen_puzzle(game: Any) -> None:
    """Solving it calls a method that only states for several players have."""
    game.state.set_winners = lambda player_ids, reason: game.state.set_outcome(1.0, reason)


def _tak(game: Any) -> None:
    """Winning it passes an argument by the wrong name."""
    declare = game.state.set_winner
    game.state.set_winner = lambda player_id=None, reason="", player_ids=None: declare(
        player_ids if player_id is None else player_id, reason
    )


def _santorini(game: Any) -> None:
    """Both seats are shown the first player's first moves, and no later ones."""
    state, step = game.state, game.step
    for messages in state.observations.values():
        sender, prompt, kind = messages[0]
        messages[0] = sender, prompt.partition("\nValid moves:")[0], kind

    def offer() -> None:
        if game.show_valid and not state.done:
            listed = f"Valid moves: {game._get_valid_moves(state.current_player_id)}"
            state.add_observation(listed, type(kind).GAME_MESSAGE, to_id=state.current_player_id)

    def step_and_offer(action: str) -> Any:
        result = step(action)
        offer()
        return result

    game.step = step_and_offer
    offer()


_MENDS: dict[str, Callable[[Any], None]] = {
    "BanditEnv": _bandit,
    "FifteenPuzzleEnv": _fifteen_puzzle,
    "SantoriniBaseFixedWorkerEnv": _santorini,
    "TakEnv": _tak,
}

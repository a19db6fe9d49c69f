"""Scripted agents and opponents for one episode."""

from dataclasses import dataclass

from helpers import plain, play_one

from mage_pl import Opponent, Player
from mage_plugins.memories import Transcripts
from mage_plugins.players import RandomPlayer

RANDOM = Opponent("random", RandomPlayer())
ODD_REPLIES = ["", "\0", "[٣]", "[²]", f"[{'9' * 5000}]", "x" * 10**6, "{0} ${x}"]


@dataclass
class Nth(Player):
    """Takes the same place in the list of legal moves, and keeps the last state."""

    place: int

    def act(self, state, luck):
        return state.legal_actions()[self.place]

    def finish(self, state):
        self.end = state


@dataclass
class Reader(RandomPlayer):
    reads = True


def once(env, answer, **task):
    return play_one(env, answer, plain(episodes=1), Transcripts(), **task)


def saying(*replies):
    left = iter(replies)
    return lambda ask: next(left)


def last_move(ask):
    return ask.legal[-1]

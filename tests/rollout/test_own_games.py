"""What the loop does for a game whose author did no more than the least."""

import sys
from asyncio import CancelledError
from dataclasses import dataclass, field, make_dataclass
from itertools import repeat

import pytest
from helpers import Scripted, first_move, plain, play_one
from playing import Nth, once, saying

from mage_pl import (
    ConfigError,
    Curriculum,
    Environment,
    Memory,
    Normalizer,
    Objective,
    Observation,
    Opponent,
    Outcome,
    Player,
    Population,
    RunError,
    Sampler,
    Task,
    plugin,
)
from mage_pl.core.contracts import require_hooks, require_prepared
from mage_pl.rollout.scheduler import play_groups
from mage_plugins.memories import NoMemory
from mage_plugins.players import RandomPlayer
from mage_plugins.populations.pool import Pool


@dataclass
class Bridge(Environment):
    """Of twenty planks, one breaks and one leads across. Stepping on any other costs `toll`."""

    toll: float = 0.0
    listed: bool = True
    max_turns: int = 3
    reward_scale: float = 2.0
    timeout: float | None = None
    games: list[int] = field(default_factory=list)

    def rules(self, task):
        return "Cross."

    def play(self, task, start, luck):
        self.games.append(task.seed)
        planks, paid = tuple(map(str, range(20))), 0.0
        while True:
            plank = yield Observation("Which?", planks if self.listed else (), reward=paid)
            if plank in ("1", "19"):
                return Outcome("Over.", 1.0 if plank == "19" else -4.0, plank == "19")
            paid = -self.toll


@pytest.mark.parametrize(
    ("fields", "replies", "paid"),
    [
        ({}, "???", -4),
        ({}, "555", -4),
        ({"listed": False}, ["", "", ""], -4),
        ({"toll": 0.5}, "5??", -5.5),
        ({"toll": 0.5}, "555", -5.5),
        ({"timeout": 60}, "???", -4),
    ],
)
def test_with_no_forfeit_running_out_of_turns_pays_as_losing_does(fields, replies, paid):
    assert once(Bridge(**fields), saying(*replies)).episodes[0].reward == 2 * paid


def test_a_last_move_that_the_game_itself_refuses_is_charged_too():
    class Strict(Bridge):
        def play(self, task, start, luck):
            paid, refused = 0.0, False
            for _ in range(self.max_turns):
                move = yield Observation("Which?", reward=paid, invalid=refused)
                refused = not move.isdigit()
                paid = 0.0 if refused else -0.5
            return Outcome("Over.", paid, False, invalid=refused, ran_out=True)

    for replies in ("555", "55?", "???"):
        assert once(Strict(), saying(*replies)).episodes[0].reward == 2 * -1.5


def test_a_group_shares_one_estimate_and_a_finished_game_needs_none():
    for reply, games in (("?", 8 * 3 + 32), ("19", 8 * 3)):
        env = Bridge()
        play_groups([Task(env, 0)], 8, plain(), NoMemory(), Scripted(lambda _, r=reply: r).play)
        assert len(env.games) == games


def test_an_episode_that_the_cap_on_all_turns_cuts_short_is_no_stalling():
    meta = play_one(Bridge(), saying("19", "5"), plain(total_turns=2), NoMemory())
    assert [episode.reward for episode in meta.episodes] == [2, 0]


@dataclass
class Duel(Environment):
    tells: bool = False
    max_turns: int = 1

    def rules(self, task):
        return "Duel."

    def play(self, task, start, luck):
        player, moves = task.opponent.player, []
        moves.append((yield Observation("Go.", ("a", "b"))))
        moves.append(player.act(moves, luck))
        assert isinstance(player, Diarist)
        if self.tells:
            player.finish("told")
        return Outcome("Done.", -1.0, False)


@dataclass
class Diarist(Player):
    ends: list = field(default_factory=list)

    def act(self, state, luck):
        return "c"

    def finish(self, state):
        self.ends.append(state)


@pytest.mark.parametrize(
    ("tells", "reply", "end"), [(False, "a", ["a", "c"]), (True, "a", "told"), (True, "?", None)]
)
def test_a_player_is_told_of_each_end_once(tells, reply, end):
    opponent = Opponent("diarist", Diarist())
    play_one(Duel(tells), lambda ask: reply, memory=NoMemory(), opponent=opponent)
    assert opponent.player.ends == [end] * 3


def test_an_openspiel_player_gets_the_state_in_which_the_agent_stalled():
    opponent = Opponent("first", Nth(0))
    meta = once(plugin(Environment, "tictactoe"), lambda ask: "pass", opponent=opponent)
    assert opponent.player.end.history() == []
    assert meta.episodes[0].reward == -10


def test_a_missing_opponent_or_unlisted_moves_are_explained():
    with pytest.raises(ConfigError, match=r"needs opponents: set data\.population"):
        once(Duel(), first_move)
    with pytest.raises(ConfigError, match="cannot find the moves in a list"):
        once(Duel(), first_move, opponent=Opponent("any", RandomPlayer()))


ASK, END = Observation("?", ("a",)), Outcome("Done.", 1.0, True)


@dataclass
class Canned(Environment):
    first: object = ASK
    end: object = END
    timeout: float | None = None

    def rules(self, task):
        return ""

    def play(self, task, start, luck):
        yield self.first
        return self.end() if callable(self.end) else self.end


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"first": "Your move"}, "'Your move' is no Observation"),
        ({"first": Observation(7)}, "text is 7"),
        ({"first": Observation("?", "left")}, "actions is 'left'"),
        ({"first": Observation("?", (1, 2))}, r"actions is \(1, 2\)"),
        ({"first": Observation("?", anchor=[1])}, "anchor is"),
        ({"end": None}, "None is no Outcome"),
        ({"end": Outcome("", None, False)}, "reward is None"),
        ({"end": Outcome("", 0, "no")}, "success is 'no'"),
        ({"end": Outcome("", False, -1.0)}, "success is -1.0"),
        ({"end": Outcome("", 0, False, metrics={"a": "b"})}, "metrics is"),
        ({"end": sys.exit}, "called sys.exit"),
        ({"end": sys.exit, "timeout": 60}, "called sys.exit"),
    ],
)
def test_a_wrong_type_or_an_exit_stops_the_run_with_a_message(fields, message):
    with pytest.raises(RunError, match=message):
        once(Canned(**fields), first_move)


@pytest.mark.parametrize(("hook", "given"), [("rules", ["Win."]), ("play", END)])
def test_a_hook_that_gives_a_wrong_type_stops_the_run(monkeypatch, hook, given):
    monkeypatch.setattr(Canned, hook, lambda *args: given)
    with pytest.raises(RunError, match=f"`{hook}` must"):
        once(Canned(), first_move)


def test_a_size_must_be_a_whole_number(monkeypatch):
    monkeypatch.setattr(Canned, "size", lambda *args: 2.5)
    with pytest.raises(ConfigError, match=r"Canned\.size must give a whole number"):
        require_prepared(Canned(), "train")


def test_a_lineup_that_ends_early_stops_the_run():
    class Brief(Diarist):
        def lineup(self):
            return repeat(self, 1)

    with pytest.raises(RunError, match="`lineup` gave None to play episode 2"):
        play_one(Duel(), opponent=Opponent("brief", Brief()))


def test_a_cancelled_task_in_a_game_is_a_failure_like_any_other():
    def cancel():
        raise CancelledError

    assert once(Canned(end=cancel), first_move).startswith("CancelledError")


def test_a_failures_cause_holds_no_escape_codes():
    def fail():
        raise ValueError("it printed \x1b[2J")

    assert r"it printed \x1b[2J" in once(Canned(end=fail), first_move)


@pytest.mark.parametrize(
    ("kind", "hook"),
    [
        (Environment, "size"),
        (Population, "members"),
        (Player, "plays"),
        (Normalizer, "key"),
        (Curriculum, "update"),
        (Objective, "scores"),
        (Memory, "digest"),
        (Sampler, "check"),
    ],
)
def test_a_field_that_hides_a_hook_is_refused_by_name(kind, hook):
    with pytest.raises(ConfigError, match=f"the field `{hook}` of Mine hides the hook"):
        require_hooks(make_dataclass("Mine", [(hook, int, 3)], bases=(kind,)))


def test_an_instances_attributes_and_its_opponents_are_checked_too():
    env, player = Bridge(), Diarist()
    require_hooks(env)
    env.seats, player.mutated = 2, False
    with pytest.raises(ConfigError, match=r"Bridge\.seats is 2, and must be a tuple"):
        require_hooks(env)
    with pytest.raises(ConfigError, match="the attribute `mutated` of Diarist"):
        require_hooks(Pool(opponents=[Opponent("one", player)]))

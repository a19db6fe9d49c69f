"""The contracts of environments, and of the players that they call."""

import inspect
import re
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

from mage_pl.authoring.bench import Bench
from mage_pl.authoring.faults import (
    Check,
    Fault,
    Skip,
    brief,
    no_global_draws,
    require,
    require_same,
    skip_unless_repeatable,
)
from mage_pl.authoring.rehearsal import Policy, Rehearsal, at_random, expertly, perform
from mage_pl.authoring.stalling import require_stalling_to_lose
from mage_pl.core.chance import Chance
from mage_pl.core.environment import Part, Player, Split, Task
from mage_pl.core.errors import ConfigError, cause
from mage_pl.rollout import tasks
from mage_pl.rollout.participant import Ask

_ODD_REPLIES = (
    *("", "0", "-1", "1.5", "nan", "999 999", "9" * 5000, "\u00b2", "\u0663", "\u0130\u00df"),
    *("\u4f60\u597d \U0001f0a1", "\x00", "a\nb", "{0} %s ${x}", "([{\\", ",", "word " * 20_000),
)
_ODD_NUMBERS = ("0", "-1", "9" * 5000, "\u00b2")
_ALIAS = "zq-hidden-name"
_LOCAL_STATE = "Keep an episode's state in local variables of `play`"


class _PlayedChecks:
    """An environment that sets a `timeout` has slow steps, and gets a shorter examination."""

    _randomness: str
    _state: str
    _repeatable = False

    def __init__(self, bench: Bench) -> None:
        self._bench, self._running = bench, _threads_and_processes()
        self._slow = any(part.env.timeout for part in tasks.parts(bench.env, ()))
        self._settings = replace(bench.settings, episodes=1 if self._slow else 3)

    def _plays(self) -> None:
        self._tasks = self._bench.tasks(2 if self._slow else 8)
        self._first = [self._play(task) for task in self._tasks]
        self._records = [rehearsal.record for rehearsal in self._first]

    def _repeats(self) -> None:
        with no_global_draws():
            again = [self._play(task).record for task in self._tasks]
        require_same(self._records, again, "with the same seed and replies", self._randomness)
        self._repeatable = True

    def _interleaves(self) -> None:
        skip_unless_repeatable(self._repeatable)
        together = perform([Rehearsal(task) for task in self._tasks], self._settings)
        require_same(self._records, together, "with episodes played at once", self._state)

    def _play(self, task: Task, policy: Policy = at_random, member: int = 0) -> Rehearsal:
        perform([rehearsal := Rehearsal(task, policy, member)], self._settings)
        return rehearsal


class PlayerChecks(_PlayedChecks):
    _randomness = "Draw from `luck` alone. To remember, have `lineup` repeat a fresh copy."
    _state = "One player meets many agents at once. To remember, have `lineup` repeat a fresh copy."

    def checks(self) -> dict[str, Check]:
        return {
            "makes legal moves": self._plays,
            "same seed, same moves, and no global generator": self._repeats,
            "games in play share no state": self._interleaves,
            "its mutations are players": self._mutates,
        }

    def _mutates(self) -> None:
        with no_global_draws():
            mutant = self._bench.plugin.mutated(Chance(0))
        if mutant is None:
            raise Skip("it has none")
        require(isinstance(mutant, Player), f"`mutated` gave {brief(mutant)}", "Return a Player.")
        for task in self._tasks:
            assert task.opponent
            self._play(replace(task, opponent=replace(task.opponent, player=mutant)))
        skip_unless_repeatable(self._repeatable)
        again = [self._play(task).record for task in self._tasks]
        require_same(self._records, again, "after `mutated`", "Return a copy; leave self as it is.")


class EnvironmentChecks(_PlayedChecks):
    _randomness = f"Draw from `start`, `luck` and `task.seed` alone. {_LOCAL_STATE}."
    _state = f"{_LOCAL_STATE}, not on `self`: one instance serves many episodes at once."

    def checks(self) -> dict[str, Check]:
        return {
            "plays, with the right types and finite rewards": self._is_a_generator_and_plays,
            "same seed, same episode, and no global generator": self._repeats,
            "episodes in play share no state": self._interleaves,
            "copies share no state": self._copies,
            "its text holds no hidden state": self._hides,
            "any reply is an action or an invalid action": self._takes_odd_replies,
            "stalling and nonsense pay no more than losing": self._punishes_stalling,
            "its splits are disjoint": self._splits,
            "its hints show": self._hints,
            "its expert wins": self._expert_wins,
            "closes cleanly": self._closes,
        }

    def _is_a_generator_and_plays(self) -> None:
        self._bench.env.prepare()
        (task,) = self._bench.tasks(1)
        game = task.env.play(task, Chance(0), Chance(1))
        require(
            inspect.isgenerator(game),
            f"`play` gave {brief(game)}, and is no generator",
            "Ask for each move with `action = yield Observation(...)`.",
        )
        game.close()
        self._plays()

    def _copies(self) -> None:
        """A copy plays other tasks, in between the turns of the original."""
        skip_unless_repeatable(self._repeatable)
        with ExitStack() as stack:
            first, *others = self._tasks
            copies = [replace(task, env=_copy(task, stack)) for task in others]
            together = perform([Rehearsal(task) for task in (first, *copies)], self._settings)
        mend = f"{_LOCAL_STATE}, not in the class or the module; and settings in its fields."
        require_same(self._records, together, "beside a copy", mend)

    def _hides(self) -> None:
        for rehearsal in self._first:
            task, opening = rehearsal.original, rehearsal.seen[0][0]
            shown = (task.env.rules(task), opening.text, getattr(opening, "anchor", None) or "")
            for secret in task.env.secrets(task, rehearsal.starts[0]):
                require(
                    not any(secret in text for text in shown),
                    f"the rules or the first observation hold the secret {brief(secret)}",
                    "Leave it out of the text and the anchor: the agent must find it by playing.",
                )
            if task.opponent:
                renamed = self._play(replace(task, opponent=replace(task.opponent, name=_ALIAS)))
                require(
                    _ALIAS not in repr(renamed.record).lower(),
                    "it shows the opponent's name",
                    "Leave it out: the agent must tell its opponents apart by their play.",
                )

    def _takes_odd_replies(self) -> None:
        """Each odd reply is given as a first move, and then after sensible ones."""
        settings = replace(self._settings, episodes=1)
        for delay in (0,) if self._slow else (0, 1, 2):
            left = deque(_ODD_REPLIES if self._slow else self._odd_replies())
            for number in range(len(left)):
                if not left:
                    break
                given: list[str] = []
                task = self._tasks[number % len(self._tasks)]
                try:
                    perform([Rehearsal(task, partial(_oddly, left, given, delay))], settings)
                except Fault:
                    raise
                except Exception as error:
                    raise Fault(
                        f"the reply {brief(given[-1] if given else '')} raised {cause(error)}",
                        "List the legal `actions`, so that no other reaches `play`; or parse "
                        "with care, and answer nonsense with `invalid=True`.",
                    ) from error

    def _odd_replies(self) -> list[str]:
        """With some that have the shape of a real action."""
        actions = [turn.action for rehearsal in self._first for turn in rehearsal.meta.turns]
        model = max(filter(None, actions), key=len, default="1")
        near = [re.sub(r"\d+", number, model) for number in _ODD_NUMBERS]
        near += [model[:-1], model[1:], model.upper(), f"{model} {model}"]
        return list(dict.fromkeys([*_ODD_REPLIES, *near]))

    def _punishes_stalling(self) -> None:
        for part in tasks.parts(self._bench.env, ()):
            if played := [one for one in self._first if one.original.env is part.env]:
                require_stalling_to_lose(played, replace(self._settings, episodes=1))

    def _splits(self) -> None:
        parts = self._bench.env.mixed() or tasks.parts(self._bench.env, self._bench.opponents())
        listed = [p for p in parts if any(p.env.size(s) is not None for s in get_args(Split))]
        if not listed:
            raise Skip("it has no `size`")
        for part in listed:
            part.env.prepare()
            alike = [list(self._ends_of_splits(part))]
            # Tasks may look alike at first and hide different things, so play tells them apart.
            plays = [(expertly, 0), *((at_random, member) for member in range(4))]
            keys: list[Callable[[Task], str]] = [partial(self._fingerprint, *p) for p in plays]
            for key in [_opening, *keys]:
                alike = [same for group in alike for same in _alike_across_splits(group, key)]
            for first, *others in alike:
                other = next(task for task in others if task.split != first.split)
                raise Fault(
                    f"task {first.index} of {first.split} plays just as "
                    f"task {other.index} of {other.split} does",
                    "Choose the task by `task.split` and `task.index`, from lists that share none.",
                )

    def _ends_of_splits(self, part: Part) -> Iterator[Task]:
        opponent, seat = next(iter(part.opponents), None), part.env.seats[0]
        for split in get_args(Split):
            size = part.env.size(split)
            require(
                size is None or (isinstance(size, int) and size >= 0),
                f"the size of {split} is {brief(size)}",
                "Return a whole number, or None where tasks are no fixed list.",
            )
            indices = range(size or 0)
            for index in indices[:1] if self._slow else sorted({*indices[:8], *indices[-4:]}):
                yield Task(part.env, 0, split, opponent, seat, index, part=part.name)

    def _fingerprint(self, policy: Policy, member: int, task: Task) -> str:
        return repr(self._play(task, policy, member).record)

    def _hints(self) -> None:
        hinting = [task for task in self._tasks if task.env.gives_hints]
        if not hinting:
            raise Skip("it gives none")
        try:
            shown = any(_opening(task) != _opening(replace(task, hint=0.75)) for task in hinting)
        except ConfigError as error:  # such as data with no solutions
            raise Skip(str(error)) from error
        require(
            shown,
            "it sets `gives_hints`, and a hint changes neither the rules nor the first observation",
            "Show the share `task.hint` of a solution.",
        )

    def _expert_wins(self) -> None:
        advised = []

        def policy(ask: Ask, rehearsal: Rehearsal) -> str:
            advised.append(not ask.speaker and rehearsal.advice() is not None)
            return expertly(ask, rehearsal)

        drawn = self._bench.tasks(4 if self._slow else 32)
        for task in drawn:
            episodes = self._play(task, policy).meta.episodes
            if advised and not any(advised):
                raise Skip("it has none")
            if any(episode.success for episode in episodes):
                return
        raise Fault(
            f"its expert won no episode of {len(drawn)} tasks",
            "See that `expert` writes actions as `play` reads them, that max_turns allows a win, "
            "and that a win sets Outcome.success.",
        )

    def _closes(self) -> None:
        env, task = self._bench.env, self._tasks[0]
        game = task.env.play(task, Chance(0), Chance(1))
        try:
            next(game, None)
            game.close()
            env.close()
            env.close()
        except Exception as error:
            raise Fault(
                f"leaving an episode and closing twice raised {cause(error)}",
                "Clean up in a `finally` that does not yield, and let `close` do nothing the "
                "second time.",
            ) from error
        left = sorted(_threads_and_processes() - self._running)
        require(
            not left, f"`close` left {', '.join(left)} running", "End and join them in `close`."
        )
        mend = "It is used again after `close`: start what it needs on first use."
        again = self._play(task).record
        if self._repeatable:
            require_same(self._records[0], again, "after `close`", mend)


def _copy(task: Task, stack: ExitStack) -> Any:
    env: Any = task.env
    copy = stack.enter_context(closing(replace(env)))
    copy.prepare()
    return copy


def _oddly(left: deque[str], given: list[str], delay: int, ask: Ask, rehearsal: Rehearsal) -> str:
    if ask.speaker:
        return at_random(ask, rehearsal)
    given.append(left.popleft() if left and len(given) >= delay else at_random(ask, rehearsal))
    return given[-1]


def _opening(task: Task) -> str:
    with closing(task.env.play(task, Chance(0), Chance(1))) as game:
        return repr((task.env.rules(task), next(game, None), task.env.secrets(task, Chance(0))))


def _alike_across_splits(group: Sequence[Task], key: Callable[[Task], str]) -> list[list[Task]]:
    found = defaultdict(list)
    for task in group:
        found[key(task)].append(task)
    return [same for same in found.values() if len({task.split for task in same}) > 1]


def _threads_and_processes() -> set[str]:
    """Threads that would hold up the exit, and child processes where the system lists them."""
    found = {f"the thread {thread.name}" for thread in threading.enumerate() if not thread.daemon}
    for listing in Path("/proc/self/task").glob("*/children"):
        with suppress(OSError):
            for pid in listing.read_text().split():
                command = Path(f"/proc/{pid}/cmdline").read_bytes()
                if command and not re.search(rb"resource_tracker|forkserver", command):
                    found.add(f"the process {pid}")
    return found

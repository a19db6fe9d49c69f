"""Plugins that are broken on purpose, each in one way. Tests load this with `--plugin`."""

import random
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass, field, replace

from mage_pl import (
    Completion,
    Curriculum,
    Environment,
    Memo,
    Memory,
    Normalizer,
    Objective,
    Observation,
    Opponent,
    Outcome,
    Player,
    Population,
    Sampler,
)
from mage_plugins.players import RandomPlayer

CODES = tuple(f"code{n}" for n in range(5))


@dataclass
class Sound(Environment):
    """Guess a code. It is shown at the end."""

    def rules(self, task):
        return "Guess."

    def play(self, task, start, luck):
        code = self.code(task, start)
        guess = yield self.first(task, code)
        return self.end(code, guess)

    def code(self, task, start):
        return start.choice(CODES)

    def first(self, task, code):
        return Observation("?", CODES)

    def end(self, code, guess):
        return Outcome(code, float(guess == code), guess == code)

    def secrets(self, task, start):
        return [self.code(task, start)]

    def expert(self, task, seen):
        return seen[0][-1].text if len(seen) > 1 else CODES[0]


@dataclass
class Unfinished(Environment):
    def rules(self, task):
        return ""


class Undecorated(Sound):
    level: int = 1


@dataclass
class NoGenerator(Sound):
    def play(self, task, start, luck):
        return Outcome("", 0.0, False)


@dataclass
class NoOutcome(Sound):
    def end(self, code, guess):
        return None


@dataclass
class NumberedActions(Sound):
    def first(self, task, code):
        return Observation("?", (1, 2))


@dataclass
class NanReward(Sound):
    def end(self, code, guess):
        return Outcome(code, float("nan"), False)


@dataclass
class GlobalDraws(Sound):
    def code(self, task, start):
        return random.choice(CODES)


@dataclass
class GlobalSeed(Sound):
    def code(self, task, start):
        random.seed(start.seed())
        return random.choice(CODES)


@dataclass
class OwnGenerator(Sound):
    def __post_init__(self):
        self.generator = random.Random(0)

    def code(self, task, start):
        return self.generator.choice(CODES)


@dataclass
class StateOnSelf(Sound):
    def play(self, task, start, luck):
        self.hidden = self.code(task, start)
        guess = yield self.first(task, self.hidden)
        return self.end(self.hidden, guess)


@dataclass
class StateInClass(Sound):
    board = {}

    def play(self, task, start, luck):
        self.board["code"] = self.code(task, start)
        guess = yield self.first(task, self.board["code"])
        return self.end(self.board["code"], guess)


@dataclass
class TellsSecret(Sound):
    def first(self, task, code):
        return Observation("?", CODES, anchor=code)


@dataclass
class NamesOpponent(Sound):
    def first(self, task, code):
        return Observation(f"You face {task.opponent_name}", CODES)


@dataclass
class TrustsIsdigit(Sound):
    def first(self, task, code):
        return Observation("?")

    def end(self, code, guess):
        return super().end(code, f"code{int(guess)}" if guess.isdigit() else guess)


@dataclass
class Overlapping(Sound):
    def size(self, split):
        return 2 if split == "train" else 1

    def code(self, task, start):
        return CODES[task.index + {"train": 0, "validation": 2, "test": 1}[task.split]]


@dataclass
class Disjoint(Overlapping):
    """Sound, though all its tasks look alike at first."""

    def code(self, task, start):
        return CODES[task.index + {"train": 0, "validation": 2, "test": 3}[task.split]]

    def secrets(self, task, start):
        return ()


@dataclass
class IgnoresHints(Sound):
    gives_hints = True


@dataclass
class Unwinnable(Sound):
    def end(self, code, guess):
        return Outcome(code, 0.0, False)


@dataclass
class LeavesProcess(Sound):
    def prepare(self):
        if not hasattr(self, "worker"):  # it ends by itself once this object is collected
            command = [sys.executable, "-S", "-c", "import sys; sys.stdin.read()"]
            self.worker = subprocess.Popen(command, stdin=subprocess.PIPE)


@dataclass
class ClosesOnce(Sound):
    def __post_init__(self):
        self.handles = ["file"]

    def close(self):
        self.handles.pop()


@dataclass
class Cheater(Player):
    def act(self, state, luck):
        return 99


@dataclass
class CountsMoves(Player):
    moves: list[int] = field(default_factory=list)

    def act(self, state, luck):
        self.moves.append(0)
        return state.legal_actions()[len(self.moves) // 7 % 2]


@dataclass
class Drifting(Population):
    opponents: list[Opponent]

    def __post_init__(self):
        self.steps = 0

    def members(self, split):
        first, *others = self.opponents
        return [replace(first, weight=self.steps + 1.0), *others]

    def update(self, groups):
        self.steps += 1

    def state_dict(self):
        return {"steps": self.steps}

    def load_state_dict(self, state):
        self.steps = state["steps"]


@dataclass
class Twins(Drifting):
    def members(self, split):
        return [self.opponents[0]] * 2


@dataclass
class Amnesiac(Curriculum):
    def __post_init__(self):
        self.steps = 0

    def choose(self, draw, step):
        return replace(draw(), seat=int(self.steps > 2))

    def update(self, groups):
        self.steps += 1


@dataclass
class FancyState(Curriculum):
    def choose(self, draw, step):
        return draw()

    def state_dict(self):
        return {"seen": Counter()}

    def load_state_dict(self, state):
        pass


@dataclass
class Peeking(Curriculum):
    def choose(self, draw, step):
        return replace(draw(), split="test")


@dataclass
class OneForEachMember(Normalizer):
    def advantages(self, group):
        return [member.score for member in group.members]


@dataclass
class DividesByZero(Normalizer):
    def advantages(self, group):
        others = len(group.members) - 1
        return [[m.score / others] * len(m.turns) for m in group.members]


@dataclass
class FavoursTheFirst(Normalizer):
    def advantages(self, group):
        return [[m.score - group.members[0].score] * len(m.turns) for m in group.members]


@dataclass
class BareStrings(Memory):
    def recall(self, episodes):
        return [episode.transcript for episode in episodes]


@dataclass
class OneNotebook(Memory):
    def recall(self, episodes):
        self.pages = [*self.pages, Memo("", episodes[-1].transcript)] if episodes else []
        return self.pages


@dataclass
class ForgetsReflections(Objective):
    def scores(self, episodes):
        return [episode.reward for episode in episodes]

    def returns(self, meta, scores):
        return [scores[turn.episode] for turn in meta.turns if turn.kind == "act"]


@dataclass
class Overruns(Sampler):
    def load(self, policy):
        self.done = []

    def submit(self, request):
        count = request.max_tokens + 1
        self.done.append(Completion(request.key, (1,) * count, (-1.0,) * count, "length"))

    def poll(self):
        return self.done


@dataclass
class Gamble(Sound):
    """A wrong guess costs, and stalling is left to an estimate."""

    forfeit: float | None = None

    def first(self, task, code):
        return Observation("?", CODES, forfeit=self.forfeit)

    def end(self, code, guess):
        return Outcome(code, 1.0 if guess == code else -1.0, guess == code)


@dataclass
class MildForfeit(Gamble):
    forfeit: float | None = -0.5


@dataclass
class PaysNonsense(Sound):
    takes_any_reply = True

    def end(self, code, guess):
        return super().end(code, guess) if guess in CODES else Outcome(code, 0.5, False)


@dataclass
class HidesSize(Sound):
    size: int = 3


@dataclass
class QuitsEarly(Sound):
    def prepare(self):
        sys.exit(0)


@dataclass
class Benched(Population):
    """Sound: it measures the agent against an opponent that training never draws."""

    def members(self, split):
        return [Opponent("drawn", RandomPlayer()), Opponent("benched", RandomPlayer(), weight=0)]

    def measure(self, arena):
        (group,) = arena.play(arena.tasks(1, self.members("train")[1]), 1)
        assert group.task.opponent_name == "benched"

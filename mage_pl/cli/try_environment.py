"""`mage try`: a person takes the agent's seat for one episode."""

import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import get_args

from mage_pl.config.sections import Config
from mage_pl.core.chance import Chance, derive
from mage_pl.core.environment import Outcome, Part, Split, Task
from mage_pl.core.errors import ConfigError, answering_for
from mage_pl.core.plugins import Memory
from mage_pl.core.settings import ReplyFormat, RolloutSettings
from mage_pl.core.trajectory import Reply
from mage_pl.files import printing
from mage_pl.files.text import typed_lines
from mage_pl.rollout import replies, tasks
from mage_pl.rollout.meta_episode import Match
from mage_pl.rollout.participant import Ask
from mage_pl.rollout.recorder import Recorder

_NO_MODEL = "`mage try` loads no model: give data.population a scripted opponent"


@answering_for("the environment")
def run(args: Sequence[str]) -> None:
    """Standard output holds the prompts, the end and the result, and nothing else."""
    config = Config.of(args)
    env, opponents = config.data.env, config.data.opponents("train")
    if all(opponent.player.reads for opponent in opponents):  # as in self-play
        opponents = config.data.opponents("validation")
    settings, memory = config.model.rollout, config.model.memory
    env.check(opponents)
    chance, parts = Chance(derive(config.seed(), "try")), tasks.parts(env, opponents)
    part = chance.choice(parts, [part.weight for part in parts])
    with closing(part.env):
        task = _task(part, chance)
        reward, success = _play(task, replace(settings, episodes=1, total_turns=None), memory)
    print(f"reward={round(reward, 9) + 0.0:.10g} success={str(success).lower()}")


def _task(part: Part, chance: Chance) -> Task:
    opponents = [o for o in part.opponents if o.weight > 0 and not o.player.reads]
    if part.opponents and not opponents:
        raise ConfigError(_NO_MODEL)
    part.env.prepare()
    split: Split = next((s for s in get_args(Split) if part.env.size(s) != 0), "train")
    tasks.prepare(part.env, opponents, split)
    return replace(tasks.draw(part.env, opponents, split, chance), part=part.name)


def _play(task: Task, settings: RolloutSettings, memory: Memory) -> tuple[float, bool]:
    recorder = Recorder(task)
    typed = getattr(sys.stdin, "buffer", None)
    lines = typed_lines(typed) if typed else iter(sys.stdin)
    with closing(Match(recorder.task, 0, settings, memory).play()) as playing:
        try:
            ask = next(playing)
            while (line := _ask(ask, lines)) is not None:
                ask = playing.send(Reply(_as_reply(line, ask.form.format)))
        except StopIteration as end:
            (episode,), last = end.value.episodes, recorder.seen[0][-1]
            ran_out = episode.transcript.rpartition("\n")[2]
            printing.show(last.text if isinstance(last, Outcome) else ran_out)
            return episode.reward / task.env.reward_scale, episode.success
    print("The input ended before the episode did.", file=sys.stderr)
    return math.fsum(seen.reward for seen in recorder.seen[0][1:]), False


def _ask(ask: Ask, lines: Iterator[str]) -> str | None:
    if ask.speaker:
        raise ConfigError(_NO_MODEL)
    printing.show(ask.prompt.text())
    if sys.stdin.isatty():
        listed = f"[{', '.join(ask.legal)}] " if ask.form.format == "choice" else ""
        print(f"{printing.printable(listed)}> ", end="", file=sys.stderr, flush=True)
    try:
        line = next(filter(None, map(str.strip, lines)), None)
    except KeyboardInterrupt:
        line = None
    print()
    return line


def _as_reply(line: str, form: ReplyFormat) -> str:
    """What a model would have to write for this action, typed bare or in its wrapper."""
    action = replies.read_action(line, "tagged", ()) or line
    if form == "boxed":
        action = replies.last_boxed(action) or action
    return replies.written(action, form, "action")

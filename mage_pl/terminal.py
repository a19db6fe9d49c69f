"""A person plays against an agent, and reads its reflections."""

import re
from dataclasses import replace
from itertools import count

from mage_pl import replies
from mage_pl.agents import Agent
from mage_pl.interfaces import Memory, Opponent
from mage_pl.meta_episode import Match
from mage_pl.settings import RolloutSettings
from mage_pl.types import Observation, Reply, Task

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def against_a_person(task: Task) -> Task:
    return replace(task, opponent=Opponent("you", task.env.person(task, _ask, show)))


def play(task: Task, settings: RolloutSettings, memory: Memory, agent: Agent) -> None:
    """One meta-episode, in which the agent's reflections are shown. Ctrl-D leaves."""
    env, games = task.env, count(1)
    match = Match(task, 0, replace(settings, stop_on_success=False), memory)
    playing = match.play()
    try:
        show(f"You play {settings.episodes} times. Ctrl-D leaves.")
        ask = next(playing)
        while True:
            agent.submit(0, ask)
            reply = _wait(agent)
            if ask.kind == "reflect":
                note = replies.read_reflection(reply.text, ask.form.format) or "(nothing readable)"
                show(f"The agent's note {next(games)}: {note}")
            ask = playing.send(reply)
    except StopIteration as end:
        rewards = (f"{e.reward / env.reward_scale:+g}" for e in end.value.episodes)
        show(f"\nThe agent's rewards: {' '.join(rewards)}")
    except (EOFError, KeyboardInterrupt):
        print()
    finally:
        playing.close()


def _wait(agent: Agent) -> Reply:
    while not (done := agent.poll()):
        pass
    return done[0][1]


def _ask(seen: Observation) -> str:
    show(seen.text)
    question = printable(f"Your move ({', '.join(seen.actions)}): ")
    while (action := replies.read_action(input(question), "plain", seen.actions)) is None:
        show("That is not one of the moves.")
    return action


def show(text: str) -> None:
    print(printable(text), flush=True)


def printable(text: str) -> str:
    """A model's text cannot move the cursor, set colours, or reverse a line."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)

"""A person plays against an agent, and reads its reflections."""

from dataclasses import replace
from itertools import count

from mage_pl.core.environment import Observation, Opponent, Task
from mage_pl.core.errors import answering_for
from mage_pl.core.plugins import Memory
from mage_pl.core.settings import RolloutSettings
from mage_pl.evaluation.evaluate import whole
from mage_pl.files.printing import printable, show
from mage_pl.rollout import replies
from mage_pl.rollout.meta_episode import Match
from mage_pl.rollout.responders import Responder


def against_a_person(task: Task) -> Task:
    return replace(task, opponent=Opponent("you", task.env.person(task, _ask, show)))


@answering_for("the environment")
def play(task: Task, settings: RolloutSettings, memory: Memory, responder: Responder) -> None:
    """One meta-episode, in which the agent's reflections are shown. Ctrl-D leaves."""
    env, games = task.env, count(1)
    playing = Match(task, 0, whole(settings), memory, estimates_forfeits=False).play()
    try:
        show(f"You play {settings.episodes} times. Ctrl-D leaves.")
        ask = next(playing)
        while True:
            responder.submit(0, ask)
            ((_, reply),) = next(filter(None, iter(responder.poll, None)))
            if ask.kind == "reflect":
                note = replies.read_reflection(replies.in_full(reply), ask.form.format)
                show(f"The agent's note {next(games)}: {note or '(nothing readable)'}")
            ask = playing.send(reply)
    except StopIteration as end:
        rewards = (f"{e.reward / env.reward_scale:+g}" for e in end.value.episodes)
        show(f"\nThe agent's rewards: {' '.join(rewards)}")
    except (EOFError, KeyboardInterrupt):
        print()
    finally:
        playing.close()


def _ask(seen: Observation) -> str:
    show(seen.text)
    question = printable(f"Your move ({', '.join(seen.actions)}): ")
    while (action := replies.read_action(input(question), "plain", seen.actions)) is None:
        show("That is not one of the moves.")
    return action

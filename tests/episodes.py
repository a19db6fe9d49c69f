"""Plays an environment directly, with given replies or with its expert."""

from mage_pl import Chance, Observation, Task


def shown(env, replies, start=0, **task):
    """All that one episode shows, until it or the replies end."""
    task = Task(env, **{"seed": 0, **task})
    game = env.play(task, Chance(start), Chance(task.seed))
    seen = [next(game)]
    for reply in replies:
        try:
            seen.append(game.send(reply))
        except StopIteration as end:
            return [*seen, end.value]
    return seen


def by_expert(env, number, episodes=3, **task):
    """What each episode of task `number` shows, where the expert gives only listed actions."""
    task = {"seed": number, "index": number % (env.size("train") or 1), **task}
    whole, seen = Task(env, **task), []
    for episode in range(episodes):
        game = env.play(whole, Chance(number), Chance(1000 * number + episode))
        seen.append([next(game)])
        while isinstance(last := seen[-1][-1], Observation):
            action = env.expert(whole, seen)
            assert action in last.actions and len(seen[-1]) <= env.max_turns
            try:
                seen[-1].append(game.send(action))
            except StopIteration as end:
                seen[-1].append(end.value)
            assert not seen[-1][-1].invalid
    return seen


def rewards(seen):
    return [round(each.reward, 9) for each in seen[1:]]

from itertools import combinations

import pytest
from episodes import by_expert, shown
from helpers import plain, play_one

from mage_pl import ConfigError
from mage_plugins.envs.maze import Maze

STEPS = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}


def layout(env, index, split="train"):
    level = env.level(split, index)
    return {divmod(c, 32) for c in level.paths}, divmod(level.start, 32), divmod(level.goal, 32)


def routes(paths, start):
    found, queue = {start: []}, [start]
    for row, column in queue:
        for move, (down, right) in STEPS.items():
            if (cell := (row + down, column + right)) in paths and cell not in found:
                found[cell] = [*found[row, column], move]
                queue.append(cell)
    return found


def test_mazes_are_corridors_with_a_few_loops_and_the_goal_farthest_away():
    loops = set()
    for index in range(200):
        paths, start, goal = layout(Maze(), index)
        ways = routes(paths, start)
        assert set(ways) == paths and all(1 <= n <= 5 for cell in paths for n in cell)
        assert 7 <= len(ways[goal]) == max(map(len, ways.values())) <= 8
        assert not any({(r + 1, c), (r, c + 1), (r + 1, c + 1)} <= paths for r, c in paths)
        joins = sum(((r + 1, c) in paths) + ((r, c + 1) in paths) for r, c in paths)
        loops.add(joins - len(paths) + 1)
    assert {0, 1} <= loops <= {0, 1, 2}


def test_the_splits_share_no_maze_and_held_out_ones_do_not_repeat():
    env, splits = Maze(train_levels=1000), ("train", "validation", "test")
    mazes = [{env.level(split, i)[:2] for i in range(env.size(split))} for split in splits]
    assert not any(a & b for a, b in combinations(mazes, 2))
    assert len({env.level("test", i) for i in range(env.size("test"))}) == 256


def test_the_view_is_true_and_the_goal_pays():
    paths, start, goal = layout(Maze(), 3)
    plan, cell = routes(paths, start)[goal], start
    *views, end = shown(Maze(offer_walls=False), plan, index=3)
    for view, move in zip(views, plan, strict=True):
        beside = {m: (cell[0] + down, cell[1] + right) for m, (down, right) in STEPS.items()}
        kinds = {
            m: "goal" if c == goal else "path" if c in paths else "wall" for m, c in beside.items()
        }
        assert view.text == f"At {cell}: " + ", ".join(f"{m} {k}" for m, k in kinds.items())
        assert view.actions == tuple(m for m in STEPS if kinds[m] != "wall") and view.reward == 0
        cell = beside[move]
    assert (end.reward, end.success, end.note) == (1, True, "won")


@pytest.mark.parametrize("offer_walls", [True, False])
def test_bumps_and_invalid_moves_cost_a_turn(offer_walls):
    env = Maze(offer_walls=offer_walls)
    first = shown(env, [])[0]
    wall = next(move for move in STEPS if f"{move} wall" in first.text)
    assert (wall in first.actions) == offer_walls
    replies = iter([wall.upper(), "north", "up, up"] * 3)
    meta = play_one(env, lambda ask: next(replies), plain(episodes=1))
    assert [turn.invalid for turn in meta.turns] == [False, True, True] * 3
    assert {turn.anchor for turn in meta.turns} == {first.text}
    assert shown(env, [wall] * 9)[-1].note == "lost"


@pytest.mark.parametrize("share", [0.1, 0.25, 0.5, 1.0])
def test_a_hint_starts_a_shortest_plan_and_is_never_all_of_it(share):
    for index in range(10):
        paths, start, goal = layout(Maze(), index)
        length = len(routes(paths, start)[goal])
        told = shown(Maze(), [], index=index, hint=share)[0]
        moves = [m for m in told.text.partition("\nHint: start with ")[2].split(", ") if m]
        assert len(moves) == min(int(share * length), length - 1) and "Hint" not in told.anchor
        played = shown(Maze(hints="played"), ["?"] * 9, index=index, hint=share)
        assert played[0].text == shown(Maze(), moves, index=index)[-1].text and len(played) == 10
        (cell,) = (cell for cell in paths if played[0].text.startswith(f"At {cell}"))
        assert len(routes(paths, cell)[goal]) == length - len(moves)


def test_the_expert_learns_the_maze_from_what_it_saw():
    played = [by_expert(Maze(), number, episodes=5) for number in range(60)]
    wins = [sum(seen[n][-1].success for seen in played) for n in range(5)]
    assert wins == sorted(wins) and wins[0] < 45 and wins[-1] >= 57


def test_settings_that_cannot_work_are_refused():
    with pytest.raises(ConfigError, match=r"sides must be \[least, most\], from 5 to 32"):
        Maze(sides=(7, 6))
    with pytest.raises(ConfigError, match="change `sides` or `distance`"):
        Maze(sides=(5, 5), distance=(9, 9)).prepare()

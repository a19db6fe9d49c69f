import random
from itertools import combinations
from pathlib import Path

import pytest
from episodes import by_expert, rewards, shown

from mage_pl import ConfigError, Task
from mage_plugins.envs.sokoban import solver
from mage_plugins.envs.sokoban.environment import Sokoban
from mage_plugins.envs.sokoban.rooms import cells, drawn, moved

SPLITS = ("train", "validation", "test")
CORRIDOR = "########\n#@$.   #\n# $  . #\n#      #\n########"


def only_level(text, name="level.xsb", **fields):
    """An environment that holds one level, and the task's fields that choose it."""
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    env = Sokoban(path=str(Path(name).resolve()), **fields)
    (split,) = (split for split in SPLITS if env.size(split))
    assert env.size(split) == 1
    return env, {"split": split}


def all_levels(env):
    return [{env.level(split, i) for i in range(env.size(split))} for split in SPLITS]


def fewest_moves(room, player, boxes):
    """By a breadth-first search over single moves."""
    found, queue = {(player, boxes): 0}, [(player, boxes)]
    for state in queue:
        if state[1] == room.targets:
            return found[state]
        for move in "udlr":
            if (after := moved(room, *state, move)) not in found:
                found[after] = found[state] + 1
                queue.append(after)
    return None


@pytest.mark.parametrize(("rows", "columns", "boxes"), [(6, 6, 1), (6, 6, 2), (6, 6, 3), (5, 9, 2)])
def test_generated_levels_have_a_shortest_plan_that_wins_in_time(rows, columns, boxes):
    env = Sokoban(rows=rows, columns=columns, boxes=boxes)
    for index in range(40):
        level = env.level("train", index)
        assert 5 <= len(level.plan) == fewest_moves(level.room, level.player, level.boxes) <= 21
        (seen,) = by_expert(env, index, episodes=1)
        assert [len(row.split()) - 1 for row in seen[0].text.split("\n")] == [columns] * rows
        assert seen[0].text.count("X") == boxes and seen[-1].success
        assert sum(rewards(seen)) == pytest.approx(10 + boxes - 0.1 * len(level.plan))


def test_a_large_room_with_many_boxes_is_generated_and_won():
    env = Sokoban(rows=20, columns=16, boxes=8, solution_moves=(30, 90), max_turns=30)
    (seen,) = by_expert(env, 0, episodes=1)
    assert seen[0].text.count("X") == 8 and seen[-1].success


def test_generated_splits_share_no_room_and_held_out_levels_do_not_repeat():
    levels = all_levels(Sokoban(train_levels=600, held_out_levels=100, boxes=1))
    rooms = [{level.room for level in split} for split in levels]
    assert not any(a & b for a, b in combinations(rooms, 2))
    assert len(levels[1]) == len(levels[2]) == 100


def test_impossible_settings_say_what_to_change():
    with pytest.raises(ConfigError, match="make the room larger"):
        Sokoban(boxes=8)
    with pytest.raises(ConfigError, match=r"5000 attempts gave no train level of 4 x 4"):
        Sokoban(rows=4, columns=4, boxes=1).prepare()


def test_each_move_of_a_turn_is_paid():
    env, task = only_level(CORRIDOR)
    seen = shown(env, ["up, left", "right", "RIGHT,left , left", "right, right, right"], **task)
    assert rewards(seen) == [-0.2, 0.9, -1.3, -0.3]
    stuck = shown(env, ["right, right, right", "right, left, left", "left"], **task)
    assert rewards(stuck) == [-0.3, -0.1] and stuck[-1].note == "stuck"
    assert seen[2].text.split("\n")[:3] == [
        "0: # # # # # # # #",
        "1: # _ P √ _ _ _ #",
        "2: # _ X _ _ O _ #",
    ]
    seen = shown(env, ["sideways", "up, up, up, up", "", "down,"], **task)
    assert rewards(seen) == [-0.1] * 4 and all(each.invalid for each in seen[1:])
    assert {each.text for each in seen} == {seen[0].text} and len(set(seen[0].actions)) == 84


def test_stalling_and_nonsense_pay_no_more_than_a_loss():
    env, task = only_level(CORRIDOR)
    lost = ["up, up, up"] * 7
    for replies in lost, ["?"] * 7, ["up"] * 7:
        seen = shown(env, replies, **task)
        assert not seen[-1].success and sum(rewards(seen)) == pytest.approx(-2.1)
    assert shown(env, ["?"], **task)[-1].forfeit == pytest.approx(-2)
    env, task = only_level("########\n#@*  $.#\n#      #\n########", "other.xsb")
    for replies in ["right", *lost], ["?"] * 7:  # one pushes a box off its target
        assert sum(rewards(shown(env, replies, **task))) == pytest.approx(-3.1)


def test_a_win_in_mid_turn_ends_it_and_keeps_its_reward():
    env, task = only_level("#######\n#@$.  #\n#######")
    _, end = shown(env, ["right, right, right"], **task)
    assert (round(end.reward, 9), end.success) == (10.9, True) and "P √" in end.text


def test_two_boxes_in_a_row_cannot_be_pushed():
    env, task = only_level("########\n#      #\n#      #\n# @$$. #\n#    . #\n#      #\n########")
    first, second = shown(env, ["right"], **task)
    assert first.text == second.text and not second.invalid


def test_a_loss_is_seen_exactly_in_small_rooms_and_soundly_by_the_deadlock_test():
    draws, counts = random.Random(0), {"lost": 0, "deadlocked": 0, "alive": 0}
    for index in range(60):
        room = Sokoban(rows=7, boxes=2 + index % 2).level("train", index).room
        live = sorted(solver._pushes(room))
        for _ in range(8):
            boxes = sum(1 << cell for cell in draws.sample(live, room.targets.bit_count()))
            player = draws.choice(list(cells(room.floor & ~boxes)))
            fewest = fewest_moves(room, player, boxes)
            plan = solver.shortest(room, player, boxes, 10**6)
            assert fewest == (None if plan is None else len(plan))
            assert solver.is_lost(room, player, boxes) == (fewest is None)
            deadlocked = solver.is_deadlocked(room, boxes)
            assert not (deadlocked and fewest is not None)
            counts["deadlocked" if deadlocked else "lost" if fewest is None else "alive"] += 1
    assert min(counts.values()) > 10


@pytest.mark.parametrize("share", [0.25, 0.5, 1.0])
def test_a_hint_starts_a_shortest_plan_and_is_never_all_of_it(share):
    for index in range(10):
        length = len(Sokoban().level("train", index).plan)
        board, hint = shown(Sokoban(), [], index=index, hint=share)[0].text.split(
            "\nHint: start with "
        )
        moves = hint.split(", ")
        assert len(moves) == min(int(share * length), length - 1)
        followed = shown(Sokoban(max_turns=21), moves, index=index)
        (played,) = by_expert(Sokoban(hints="played"), index, episodes=1, hint=share)
        assert (followed[0].text, followed[-1].text) == (board, played[0].text)
        left = 10 + played[0].text.count("X") - 0.1 * (length - len(moves))
        assert played[0].reward == 0 and sum(rewards(played)) == pytest.approx(left)


def test_the_expert_recovers_from_moves_that_were_not_its_own():
    env, task = only_level(CORRIDOR)
    replies = ["down, down, right"]
    while not getattr((seen := shown(env, replies, **task))[-1], "note", None):
        replies.append(env.expert(Task(env, 0, **task), [seen]))
    assert seen[-1].success


PLAIN = "  ####\n###  #\n#+$ *#\n#    #\n######"


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        f"; 7\n{PLAIN}\n\n",
        f"#########\nA set, #1 of 2\n\nLevel 1\n#12\n{PLAIN}\nTitle: #@$.#\nAuthor: none",
        f"Comment:\n#####\n#@ $#\nComment-End:\n{PLAIN} ; the end",
        PLAIN.replace(" ", "-"),
        PLAIN.replace(" ", "_").replace("####\n###", "####__\n###"),
        "    " + PLAIN.replace("\n", "  \n    "),
        "2-4#|3#2-#|#+$-*#|#2(2-)#|6#",
        PLAIN.replace("\n", "\r\n").encode("utf-16"),
    ],
)
def test_every_way_to_write_a_level_gives_the_same(text):
    env, task = only_level(text)
    assert shown(env, [], **task)[0].text.split("\n") == [
        "0: # # # # # #",
        "1: # # # _ _ #",
        "2: # S X _ √ #",
        "3: # _ _ _ _ #",
        "4: # # # # # #",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("; 1\n#####\n# $.#\n#####", "line 2: the level needs one player"),
        ("#####\n#@$$.#\n#####", "line 1: the level has 2 boxes and 1 targets"),
        ("#####\n#@$.#\n## ##", "not closed in by walls"),
        ("######\n#@$#.#\n######", "walled off"),
        ("####\n#@*#\n####", "no box that is off its target"),
        ("######\n#@$x.#\n######", "line 2: 'x' is not one of the symbols"),
        ("9" * 5000 + "#", "at most 64 rows and columns"),
        ("99(99(99(99#)))", "at most 64 rows and columns"),
        ("5#|#@$.#|2(#", "a count or a bracket"),
        ("Nothing here", "holds no Sokoban level"),
    ],
    ids=range(10),
)
def test_a_bad_level_is_named_with_its_line(text, message):
    with pytest.raises(ConfigError, match=rf"level\.xsb.*{message}"):
        only_level(text)


def test_a_few_bad_levels_are_left_out_and_a_test_file_is_all_test(tmp_path, caplog):
    good = [f"{'#' * n}\n{'#@$.'.ljust(n - 1)}#\n{'#' * n}" for n in range(5, 25)]
    bad = ["#####\n#@$x#\n# . #\n#####", "#" * 70 + "\n#@$.#\n#####", "# #\n" * 99]
    Path("set_test.xsb").write_text("\n\n".join([good[0], *bad, *good[1:]]))
    Path("set.xsb").write_text(good[0])
    env = Sokoban(path=str(tmp_path))
    assert [env.size(split) for split in SPLITS] == [0, 0, 20]
    assert "Left out 3 of 24 levels" in caplog.text and "set_test.xsb, line 6: 'x'" in caplog.text


def test_missing_levels_say_what_to_fetch():
    with pytest.raises(ConfigError, match=r"there is no nowhere.*boxoban-levels"):
        Sokoban(path="nowhere").prepare()


def as_xsb(levels):
    symbols = str.maketrans("_OX√PS", "-.$*@+", " 0123456789:")
    return "\n\n".join(drawn(v.room, v.player, v.boxes).translate(symbols) for v in levels)


def test_folders_name_the_splits_and_a_missing_one_comes_out_of_training(tmp_path, caplog):
    levels = [Sokoban(held_out_levels=20).level(split, i) for split in SPLITS for i in range(20)]
    train, test = levels[::2], levels[1::2]
    for folder, chosen in {"train": train + test[:3], "Test": test}.items():
        (tmp_path / "set" / folder).mkdir(parents=True)
        (tmp_path / "set" / folder / "000.txt").write_text(as_xsb(chosen))
    (tmp_path / "set" / "README.txt").write_text("# Levels\n")
    found = all_levels(Sokoban(path=str(tmp_path / "set")))
    assert found[2] == set(test) and "repeats 3 levels" in caplog.text
    assert found[1] == set(levels[20:40:2]) and found[0] == set(train) - found[1]


def test_boxoban_is_read_whole_and_its_folders_are_respected(shared):
    root = shared("data/boxoban")
    train, validation, test = all_levels(Sokoban(path=str(root)))
    assert len(train | validation | test) == len(train) + len(validation) + len(test) == 400
    for folder, split in {
        "unfiltered/train": train,
        "medium/valid": validation,
        "unfiltered/test": test,
    }.items():
        alone = all_levels(Sokoban(path=str(root / folder / "000.txt")))
        assert all(alone) and set().union(*alone) <= split


def test_the_expert_wins_boxoban_levels(shared):
    env = Sokoban(path=str(shared("data/boxoban/unfiltered")), max_turns=40)
    for index in range(1, 5):
        (seen,) = by_expert(env, index, episodes=1)
        assert seen[0].text.count("X") == 4 and seen[-1].success

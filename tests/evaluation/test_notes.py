"""Whether the notes are true, and whether the reader uses a true one."""

from dataclasses import dataclass

import pytest
from episodes import shown
from helpers import CHOICE, PLAIN, Scripted, game, plain
from toys import Doors

from mage_pl import PanelSettings
from mage_pl.evaluation import measure
from mage_pl.rollout import tasks
from mage_plugins.memories import Reflections


@dataclass
class Judged(Doors):
    def true_note(self, seen):
        return seen[-1][-1].note


def measured(env, form, writes, reads):
    def answer(ask):
        if ask.kind == "reflect":
            return ask.prompt.present.partition("It was ")[2].split()[0] if writes else "left"
        return ask.prompt.memory[0].text if reads and ask.prompt.memory else "left"

    class Runner:
        settings, memory = plain(episodes=2, reflection=form), Reflections()

        def trying(self, work, panel):
            return work(Scripted(answer).play)

    panel = tasks.panel(env, [], "test", PanelSettings(exact=True))
    return measure.against_controls(Runner(), panel, measure.play(Runner(), panel))


@pytest.mark.parametrize(("env", "form"), [(Doors(), CHOICE), (Judged(), PLAIN)])
@pytest.mark.parametrize("writes", [True, False])
@pytest.mark.parametrize("reads", [True, False])
def test_a_bad_writer_is_told_from_a_bad_reader(env, form, writes, reads):
    entry = measured(env, form, writes, reads)
    assert entry["true_note_share"]["mean"] == (1 if writes else 0.5)
    assert entry["true_note_gain"]["mean"] == (0.5 if reads else 0)
    assert entry["adapted"] == (writes and reads)


def test_free_notes_are_not_judged_where_the_environment_cannot():
    assert not {"true_notes", "true_note_share"} & measured(Doors(), PLAIN, True, True).keys()


def test_kuhns_note_names_a_card_only_after_a_showdown():
    env, pool = game("kuhn", note_of="opponent")
    notes = set()
    for opponent in pool:
        for start in range(30):
            for moves in (["bet"], ["check", "fold"], ["check", "call"]):
                seen = shown(env, moves, start, opponent=opponent)
                notes.add(note := env.true_note([seen]))
                card = note.split()[0]
                assert seen[-1].text.endswith(f"against the {card}") == (card != "They")
    assert {"They fold", "They bet", "Jack bets", "Queen checks", "King calls"} <= notes

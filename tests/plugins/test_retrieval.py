import pickle
import sys
from copy import deepcopy
from types import SimpleNamespace

import numpy
import pytest
from helpers import Scripted, plain, play_one
from toys import Corridor, Doors

from mage_pl import ConfigError, Episode, Step, Task
from mage_pl.rollout import scheduler
from mage_pl.rollout.meta_episode import Match
from mage_plugins.retrieval import embedder, index
from mage_plugins.retrieval.a_mem import AMem
from mage_plugins.retrieval.memento import Memento

WORDS = ("fire", "water", "stone", "wind")


@pytest.fixture
def counted(monkeypatch):
    """A model that counts four words. Gives the texts that it was asked to embed."""
    asked = []

    def encode(text, **options):
        asked.append(text)
        counts = numpy.array([0.1, *(text.count(word) for word in WORDS)])
        return counts / numpy.linalg.norm(counts)

    embedder._embed.cache_clear()
    monkeypatch.setattr(embedder, "load", lambda name: SimpleNamespace(encode=encode))
    yield asked
    embedder._embed.cache_clear()


def episode(*moves, reward=0.0):
    steps = [Step(*move) for move in moves]
    return Episode(" ".join(step.observation for step in steps), reward, reward > 0, steps=steps)


def digest(memory, episodes, transcript, *replies):
    """Adds an episode, and gives the prompts that these replies answered."""
    episodes.append(Episode(transcript, 0.0, False))
    questions = memory.digest(episodes)
    prompts = [next(questions), *(questions.send(reply) for reply in replies[:-1])]
    with pytest.raises(StopIteration):
        questions.send(replies[-1])
    return prompts


def shown(memos):
    return "\n".join(memo.text for memo in memos)


def test_the_real_model_retrieves_by_meaning():
    states = ["A hungry wolf growls at you.", "The kettle is boiling.", "You owe the bank money."]
    episodes = [episode(*zip(states, ["run", "pour", "pay"], strict=True))]
    memory = Memento(top_k=1)
    memory.prepare()
    queries = {
        "A wild dog bares its teeth.": "run",
        "Hot water for tea": "pour",
        "A debt is due": "pay",
    }
    for query, action in queries.items():
        assert f"Action: {action}" in shown(memory.retrieve(episodes, query))
    assert embedder.load.cache_info().misses == 1


def test_a_missing_extra_or_model_is_found_by_prepare(monkeypatch):
    def missing(*args, **options):
        raise OSError("no such folder")

    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(ConfigError, match="needs the `embeddings` extra"):
        AMem(embedder="other").prepare()
    monkeypatch.setitem(
        sys.modules, "sentence_transformers", SimpleNamespace(SentenceTransformer=missing)
    )
    with pytest.raises(ConfigError, match="embedding model 'other': no such folder"):
        Memento(embedder="other").prepare()


def test_memento_shows_the_nearest_distinct_cases_with_their_rewards(counted):
    episodes = [
        episode(("fire", "touch"), ("water", "swim"), reward=-1),
        episode(("stone", "lift"), ("stone", "lift")),
        episode(("fire and wind", None), ("water", "drink"), reward=2),
    ]
    memos = Memento(top_k=2).retrieve(episodes, "a fire")
    assert [memo.text for memo in memos] == [
        "\nState: fire\nAction: touch\nEpisode's reward: -1 (failure)",
        "none",
        "\nState: fire and wind\nAction: no valid move\nEpisode's reward: 2 (success)",
    ]
    assert "drink" in shown(Memento(top_k=1).retrieve(episodes, "water"))
    assert shown(Memento(top_k=2).retrieve(episodes, "stone")).count("lift") == 1
    assert len(counted) == len(set(counted))


@pytest.mark.parametrize("memory", [AMem(), Memento()], ids=["a_mem", "memento"])
def test_a_move_embeds_its_observation_alone_however_much_is_remembered(monkeypatch, memory):
    asked, episodes, indexes = [], [], len(index._indexes)
    monkeypatch.setattr(embedder, "embed", lambda name, text: asked.append(text) or numpy.ones(2))
    for number in range(50):
        episodes.append(episode((f"state {number}", "go")))
        memos = [memory.retrieve(episodes, "now") for _ in range(3)]
    assert len(asked) == 50 + 3 * 49
    assert len(memos[0]) <= 6 and "state 49" in shown(memos[0])
    episodes.clear()
    assert len(index._indexes) <= indexes


def test_memento_retrieves_anew_for_each_move(counted):
    meta = play_one(Corridor(), lambda ask: "go", memory=Memento())
    assert [turn.kind for turn in meta.turns] == ["act"] * 6
    assert "State:" not in meta.turns[1].reply.prompt
    assert "State: at 1\nAction: go\nEpisode's reward: 2 (success)" in meta.turns[2].reply.prompt


def test_a_mem_describes_links_and_evolves_without_changing_the_past(counted):
    memory, episodes = AMem(top_k=1, neighbours=1), []
    digest(memory, episodes, "fire", "Keywords: heat, smoke\nContext: It burns.\nTags: danger")
    digest(memory, episodes, "stone", "Context: It is heavy.", "Links: none")
    before = deepcopy(episodes)
    revision = (
        "Links: 1, 2, 9\nTags: remedy\n- **Note 1 context:** It can be put out.\n"
        "Note 1 tags: tame\nNote 2 context: Not a neighbour."
    )
    _, prompt = digest(memory, episodes, "water water on fire", "Tags: wet", revision)
    assert "Note 1\nContext: It burns." in prompt
    assert "stone" not in prompt
    fire, stone, water = pickle.loads(pickle.dumps(episodes[2].kept))
    assert (fire.keywords, fire.context, fire.tags) == (
        ("heat", "smoke"),
        "It can be put out.",
        ("tame",),
    )
    assert (stone.context, water.tags, water.links) == ("It is heavy.", ("remedy",), (0,))
    assert episodes[:2] == before
    assert [memo.text for memo in memory.retrieve(episodes, "water")] == [fire.text(), water.text()]
    assert [memo.text for memo in memory.retrieve(episodes, "stone")] == [stone.text()]
    assert "It burns." in shown(memory.retrieve(episodes[:2], "fire"))


@pytest.mark.parametrize(
    "reply",
    [
        "Sure!\n1. **Keywords**: a; b\n2. **Context**: So it goes.\n3. **Tags**: c",
        '```json\n{"keywords": ["a",\n"b"], "context": "So it goes.", "tags": ["c"]}\n```',
        "KEYWORDS: x\nkeywords: [a, b, a]\ncontext:   So it   goes.\ntags: `c`,",
    ],
)
def test_a_mem_reads_replies_as_models_write_them(reply):
    digest(AMem(), episodes := [], "seen", reply)
    (note,) = episodes[0].kept
    assert (note.keywords, note.context, note.tags) == (("a", "b"), "So it goes.", ("c",))


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "{note} {0}",
        "Links: 0, -7, ², " + "9" * 1900,
        "Tags:" + "a," * 999,
        "Context:" + "x" * 1990,
    ],
    ids=["empty", "braces", "links", "tags", "context"],
)
def test_a_malformed_reply_leaves_a_bounded_note_of_the_episode(counted, reply):
    memory, episodes = AMem(), []
    digest(memory, episodes, "{fire}", reply)
    digest(memory, episodes, "water " * 10_000, reply, reply)
    first, second = episodes[1].kept
    assert "{fire}" in first.text()
    assert second.links == ()
    assert len(second.text()) < 2500


@pytest.mark.parametrize("memory", [AMem(), Memento()], ids=["a_mem", "memento"])
def test_the_control_with_no_memory_is_prompted_as_a_first_episode(counted, memory):
    meta = play_one(Corridor(), lambda ask: "go", memory=memory, forgets=True)
    first, *later = (turn.reply.prompt for turn in meta.turns if turn.anchor == "at 0")
    assert later == [first] * 2


def test_the_swapped_control_shows_the_donors_notes_as_they_stood(counted):
    def answer(ask):
        if ask.kind == "act":
            return "left"
        return "Note 1 context: revised" if "Links:" in ask.prompt.present else "Context: original"

    match = Match(Task(Doors(), 0), 0, plain(), AMem(), donors=[Task(Doors(), 1)])
    (meta,) = scheduler.play([match], Scripted(answer))
    prompts = [turn.reply.prompt for turn in meta.turns]
    assert ["Context: original" in prompt for prompt in prompts[:2]] == [False, True]
    assert "revised" not in prompts[1]

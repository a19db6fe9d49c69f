"""A-MEM (arXiv 2502.12110): notes that the model describes, links and revises."""

import re
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace

from mage_pl import Episode, Memo, Memory, require_positive
from mage_plugins.retrieval import embedder, index

_CONTENT_CHARACTERS, _EXCERPT_CHARACTERS, _CONTEXT_CHARACTERS = 2000, 300, 300
_MAX_TERMS, _TERM_CHARACTERS = 6, 30
_DECORATION = " \t*_`\"'[]{},"
_DESCRIBE = """You keep notes on the episodes that you play, to do better in the next one.

{content}

Describe this episode in three lines of this form:
Keywords: its key facts, separated by commas
Context: one sentence on what happened and what that teaches
Tags: a few broad categories, separated by commas"""
_EVOLVE = """You keep notes on the episodes that you play. This note is new:

{note}

These earlier notes are the most like it:

{neighbours}

Decide which of them to link it to, and whether it changes what they teach. Answer in lines of \
this form, and leave out those that would change nothing:
Links: the numbers of the related notes
Tags: better tags for the new note
Note N context: a better sentence for note number N
Note N tags: better tags for note number N"""


@dataclass(frozen=True)
class Note:
    """`links` are places in the tuple of notes that an episode keeps."""

    content: str
    keywords: tuple[str, ...] = ()
    context: str = ""
    tags: tuple[str, ...] = ()
    links: tuple[int, ...] = ()

    def text(self, limit: int = _CONTENT_CHARACTERS) -> str:
        """The content comes last, as an embedding model reads only the start."""
        parts = {
            "Context": self.context,
            "Keywords": ", ".join(self.keywords),
            "Tags": ", ".join(self.tags),
            "Episode": embedder.clipped(self.content, limit),
        }
        return "\n".join(f"{name}: {part}" for name, part in parts.items() if part)


@dataclass(kw_only=True)
class AMem(Memory):
    """A note on each episode, linked to its neighbours, which it revises. Retrieved by meaning.

    Args:
        top_k: Notes retrieved for a move, besides those that they link to.
        neighbours: The nearest notes that a new one may link to and revise.
        embedder: A sentence-transformers model, by name or folder.
    """

    top_k: int = 3
    neighbours: int = 3
    embedder: str = embedder.DEFAULT

    def __post_init__(self) -> None:
        require_positive(self, "top_k", "neighbours")

    def prepare(self) -> None:
        embedder.load(self.embedder)

    def recall(self, episodes: Sequence[Episode]) -> list[Memo]:
        return _memos(_notes(episodes))

    def retrieve(self, episodes: Sequence[Episode], observation: str) -> list[Memo]:
        notes = _notes(episodes)
        found = index.nearest(self.embedder, _entries, episodes, observation, self.top_k)
        linked = dict.fromkeys([*found, *(link for i in found for link in notes[i].links)])
        return _memos([notes[i] for i in reversed(linked)])  # a long prompt loses the first

    def digest(self, episodes: Sequence[Episode]) -> Generator[str, str, None]:
        notes, note = list(_notes(episodes[:-1])), _plain(episodes[-1])
        reply = yield _DESCRIBE.format(content=note.text())
        note = replace(_revised(note, reply), keywords=_terms(_field(reply, "keywords")))
        found = index.nearest(self.embedder, _entries, episodes[:-1], note.text(), self.neighbours)
        if near := sorted(found):
            shown = "\n\n".join(f"Note {i + 1}\n{notes[i].text(_EXCERPT_CHARACTERS)}" for i in near)
            reply = yield _EVOLVE.format(note=note.text(_EXCERPT_CHARACTERS), neighbours=shown)
            named = re.findall("[0-9]+", _field(reply, "links"))
            links = tuple(i for i in near if str(i + 1) in named)
            note = replace(note, links=links, tags=_terms(_field(reply, "tags")) or note.tags)
            for i in near:
                notes[i] = _revised(notes[i], reply, rf"note {i + 1}\W+")
        episodes[-1].kept = (*notes, note)  # a new tuple: earlier episodes keep what they had


def _entries(episodes: Sequence[Episode]) -> index.Entries:
    return [(note.text(), place) for place, note in enumerate(_notes(episodes))]


def _notes(episodes: Sequence[Episode]) -> tuple[Note, ...]:
    """As they stood after the last episode. Where none were written, the episodes stand in."""
    return (episodes[-1].kept if episodes else None) or tuple(map(_plain, episodes))


def _plain(episode: Episode) -> Note:
    content = f"{episode.transcript}\nReward: {episode.reward:g}"
    return Note(embedder.clipped(content, _CONTENT_CHARACTERS))


def _memos(notes: Sequence[Note]) -> list[Memo]:
    return [Memo(f"Memory {n}", note.text()) for n, note in enumerate(notes, 1)]


def _revised(note: Note, reply: str, prefix: str = "") -> Note:
    """What the reply leaves out stays as it was."""
    context = _field(reply, f"{prefix}context")[:_CONTEXT_CHARACTERS]
    tags = _terms(_field(reply, f"{prefix}tags"))
    return replace(note, context=context or note.context, tags=tags or note.tags)


def _field(reply: str, name: str) -> str:
    """The last value of `name: value`, be it a plain line, Markdown or JSON."""
    line = rf"^[^\w\n]*(?:\d[.)][^\w\n]*)?{name}[*_\"' ]*:(.*)"
    in_json = rf"\"{name}\" *: *(\[[^\]]*\]|\"[^\"]*\")"
    found = re.findall(in_json, reply, re.I) or re.findall(line, reply, re.I | re.M)
    return " ".join(found[-1].split()).strip(_DECORATION) if found else ""


def _terms(text: str) -> tuple[str, ...]:
    terms = (term.strip(_DECORATION)[:_TERM_CHARACTERS] for term in re.split("[,;]", text))
    return tuple(dict.fromkeys(filter(None, terms)))[:_MAX_TERMS]

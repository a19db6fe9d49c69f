"""Writes what the agent reads: the rules, its memory, and this episode so far."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from mage_pl.core import templates
from mage_pl.core.messages import Message, merged
from mage_pl.core.prompt_settings import PromptSettings
from mage_pl.core.settings import ReplyFormat
from mage_pl.core.tools import Tool
from mage_pl.core.trajectory import Episode, Kind, Memo
from mage_pl.rollout import plain_tools

_MOVE = "Think it through, then put your move"
_NOTE = "The episode is over. Think about what it showed, then put a note for your next episode"
_HOW_TO_ANSWER: dict[tuple[Kind, ReplyFormat], str] = {
    ("act", "tagged"): _MOVE + " inside <action></action>.",
    ("act", "boxed"): _MOVE + " inside \\boxed{}.",
    ("act", "plain"): "Answer with your move alone.",
    ("reflect", "tagged"): _NOTE + " inside <remark></remark>.",
    ("reflect", "boxed"): _NOTE + " inside \\boxed{}.",
    ("reflect", "plain"): "Write a note for your next episode.",
}
CHARACTERS_PER_TOKEN = 3
_GUESSES = 6  # before a search falls back on halving


class Prompt(NamedTuple):
    """A prompt in parts. What many turns share comes first, so that it is computed once.

    A memo that is text was written by a template, and `preface` stands before the first memo.
    `dialogue` holds this episode's earlier questions and replies, where memory is a chat.
    `opening` holds the messages with which a task begins, if it is a chat itself.
    `exchange` holds the calls of `tools` since the question was put, and their results.
    """

    rules: str
    memory: tuple[Memo | str, ...]
    present: str
    dialogue: tuple[Message, ...] = ()
    heading: str = "This episode:\n"
    preface: str = ""
    system: str = ""
    opening: tuple[Message, ...] = ()
    tools: tuple[Tool, ...] = ()
    exchange: tuple[Message, ...] = ()

    def messages(self, dropped: int = 0) -> tuple[Message, ...]:
        """The chat, less the `dropped` oldest memos. What the user says in a row is one message."""
        said = [_user(f"{self.rules}\n\n")] if self.rules else []
        if self.preface and dropped < len(self.memory):
            said.append(_user(f"{self.preface}\n"))
        for memo in self.memory[dropped:]:
            if isinstance(memo, str):
                said.append(_user(f"{memo}\n"))
            else:
                said += [_user(f"{memo.title}: "), *memo.dialogue, _user(f"{memo.text}\n")]
        heading = self.heading if said else ""  # a lone problem stands as it is
        said += [_user(heading), *self.dialogue, _user(self.present)]
        first = (Message("system", self.system), *self.opening) if self.system else self.opening
        return (merged((*first, *merged(said)), "\n\n") if first else merged(said)) + self.exchange

    def plain(self, dropped: int = 0) -> tuple[Message, ...]:
        """The chat, with any tools in plain text."""
        return tuple(plain_tools.shown(self.messages(dropped), self.tools))

    def text(self, dropped: int = 0) -> str:
        return "\n".join(message.content for message in self.plain(dropped))

    def fewest_to_drop(self, size: Callable[[int], float], limit: int) -> int:
        """The memos to drop for `size` to be within `limit`, or else all of them.

        Characters tell where to look, so that few prompts are measured, and none far too long.
        """
        most = len(self.memory)
        fits, fails, rate, tries = 0, most + 1, 1 / CHARACTERS_PER_TOKEN, 0  # counts that are kept
        lengths = [len(self.text(most))] if most else []  # for each count, as far as is needed
        while fails - fits > 1:
            while len(lengths) < fails and (rate * lengths[-1] <= limit or len(lengths) < fits + 2):
                lengths.append(lengths[-1] + _length(self.memory[-len(lengths)]))
            kept = min(max(bisect_right(lengths, limit / rate) - 1, fits + 1), fails - 1)
            if (tries := tries + 1) > _GUESSES:
                kept = (fits + min(fails, len(lengths))) // 2
            measured = size(most - kept)
            rate = max(measured, 1) / lengths[kept]
            fits, fails = (kept, fails) if measured <= limit else (fits, kept)
        return most - fits


class Writer:
    """One participant's wording: each part's template, or else the built-in text."""

    def __init__(self, settings: PromptSettings, reward_scale: float, **known: Any) -> None:
        self._settings, self._reward_scale = settings, reward_scale
        self.known = known  # what every template may use

    def __call__(self, part: str, default: str, **values: Any) -> str:
        if (source := getattr(self._settings, part)) is None:
            return default
        source += "\n" * (part == "system")  # Jinja drops one at the end
        values |= self.known | {"default": default}
        return templates.render(f"model.rollout.prompts.{part}", source, values)

    def memos(
        self, memos: Sequence[Memo], episodes: Sequence[Episode], kind: Kind
    ) -> tuple[Memo | str, ...]:
        if self._settings.memo is None:
            return tuple(memos)
        written = (memo if memo.dialogue else self._memo(memo, episodes, kind) for memo in memos)
        return tuple(filter(None, written))

    def heading(self, *, chat: bool) -> str:
        default = f"Episode {self.known['episode']}:" if chat else "This episode:"
        heading = self("heading", default)
        return heading and heading + (" " if chat else "\n")

    def question(self, kind: Kind, form: ReplyFormat, legal: Sequence[str], **values: Any) -> str:
        """The legal answers, and then how to give one."""
        listed = f"{'Moves' if kind == 'act' else 'Notes'}: {', '.join(legal)}" if legal else ""
        listed = listed and self("choices", listed, choices=tuple(legal), kind=kind)
        asked = self(kind, _HOW_TO_ANSWER.get((kind, form), ""), format=form, **values)
        return "\n".join(filter(None, (listed, asked)))

    def outcome(self, episode: Episode | None) -> dict[str, Any]:
        if episode is None:
            return {"won": None, "reward": None}
        reward = round(episode.reward / (self._reward_scale or 1), 6)
        return {"won": episode.success, "reward": int(reward) if reward % 1 == 0 else reward}

    def _memo(self, memo: Memo, episodes: Sequence[Episode], kind: Kind) -> str:
        outcome = self.outcome(None if memo.episode is None else episodes[memo.episode])
        default = f"{memo.title}: {memo.text}"
        return self("memo", default, title=memo.title, text=memo.text, kind=kind, **outcome)


def _length(memo: Memo | str) -> int:
    if isinstance(memo, str):
        return len(memo) + 1
    return len(f"{memo.title}: {memo.text}\n") + sum(len(m.content) for m in memo.dialogue)


def _user(text: str) -> Message:
    return Message("user", text)

"""Writes the second prompt that a loss may ask for: with a hint or memory, or without."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from mage_pl.core.contracts import ContractError
from mage_pl.core.environment import Observation
from mage_pl.core.loss import Counterpart
from mage_pl.core.messages import Message
from mage_pl.core.trajectory import Memo, Turn
from mage_pl.rollout.prompts import Prompt


class Counterparts:
    """Of one participant's turns."""

    def __init__(self, kind: Counterpart) -> None:
        self._kind = kind
        self._unhinted: dict[str, str] = {}  # by the line that holds the hint
        self._first_moves: list[tuple[Turn, Prompt]] = []

    def see(self, seen: Observation, write: Callable[[str], str]) -> None:
        if seen.hint and self._kind != "with_memory":
            before, found, after = seen.text.rpartition(seen.hint)
            if not found:
                raise ContractError("Observation.hint must be a piece of its `text`")
            self._unhinted[write(seen.text)] = write(before + after)

    def to_play(self, prompt: Prompt) -> Prompt:
        return self._without_hints(prompt) if self._kind == "with_hint" else prompt

    def attach(self, turn: Turn, prompt: Prompt) -> None:
        """`prompt` is what `to_play` was given."""
        if self._kind == "with_memory":
            self._first_moves += [(turn, prompt)] * (turn.kind == "act" and turn.episode == 0)
        elif (bare := self._without_hints(prompt)) != prompt:
            turn.counterpart = prompt if self._kind == "with_hint" else bare

    def look_back(self, memos: Sequence[Memo | str]) -> None:
        """With what the last episode remembered."""
        for turn, prompt in self._first_moves if memos else ():
            turn.counterpart = prompt._replace(memory=tuple(memos))

    def _without_hints(self, prompt: Prompt) -> Prompt:
        def bare(text: str) -> str:
            for line in sorted(self._unhinted, key=len, reverse=True):
                text = text.replace(line, self._unhinted[line])
            return text

        def chat(messages: Sequence[Message]) -> tuple[Message, ...]:
            return tuple(replace(message, content=bare(message.content)) for message in messages)

        memory = tuple(
            bare(m)
            if isinstance(m, str)
            else replace(m, text=bare(m.text), dialogue=chat(m.dialogue))
            for m in prompt.memory
        )
        present, dialogue = bare(prompt.present), chat(prompt.dialogue)
        return prompt._replace(memory=memory, present=present, dialogue=dialogue)

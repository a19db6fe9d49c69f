"""The templates that reword a prompt, and the values that each may use."""

from dataclasses import dataclass
from typing import Any

from mage_pl.core import templates

# Each value, with samples on which a template is tried.
_COMMON: dict[str, tuple[Any, ...]] = {
    "default": ("text", ""),
    "episode": (1, 2, 3),
    "episodes": (3,),
    "has_opponent": (True, False),
    "same_start": (False, True),
}
_KINDS = "act", "reflect"
_FORMATS = "tagged", "boxed", "plain", "bare", "choice"
_OUTCOME: dict[str, tuple[Any, ...]] = {"won": (True, False), "reward": (1, -0.5)}
_PARTS: dict[str, dict[str, tuple[Any, ...]]] = {
    "system": {},
    "rules": {},
    "memory": {},
    "memo": {"title": ("Note 1",), "text": ("text", ""), "kind": _KINDS, **_OUTCOME},
    "heading": {},
    "observation": {},
    "move": {"action": ("go",)},
    "invalid": {"reason": ("cut", "unreadable", "illegal"), "answer": ("", "", "go")},
    "choices": {"choices": (("go", "stay"), ("go",)), "kind": _KINDS},
    "act": {"format": _FORMATS, "turn": (1, 2), "turns": (2,)},
    "reflect": {"format": _FORMATS, **_OUTCOME},
}


@dataclass(frozen=True, kw_only=True)
class PromptSettings:
    """A Jinja template for each part of a prompt; null for the built-in text.

    Args:
        system: The system message.
        rules: The environment's rules.
        memory: A line before the first memo.
        memo: One entry of memory.
        heading: What opens the present episode.
        observation: What the environment shows.
        move: A valid move of the agent's.
        invalid: What stands in place of an invalid one.
        choices: The list of legal answers.
        act: What asks for a move.
        reflect: What asks for a reflection.
    """

    system: str | None = None
    rules: str | None = None
    memory: str | None = None
    memo: str | None = None
    heading: str | None = None
    observation: str | None = None
    move: str | None = None
    invalid: str | None = None
    choices: str | None = None
    act: str | None = None
    reflect: str | None = None

    def __post_init__(self) -> None:
        for part, own in _PARTS.items():
            if (source := getattr(self, part)) is not None:
                values = (_COMMON | own).items()
                samples = [{name: each[n % len(each)] for name, each in values} for n in range(6)]
                templates.check(part, source, samples)

"""Tells a reply's thinking from what it says, by the markers of each family of models."""

import re

_TAG = r"\s*+(?:seed:)?(?:think(?:ing)?|thought)\s*+>"
_NEXT = r"(?:<\|(?:end|eom)\|><\|start\|>assistant)?"
_FINAL = _NEXT + r"<\|channel\|>final.{0,40}?<\|message\|>"
# What opens a thought and what closes it. After the end of an answer, nothing more is said.
_MARKERS = {
    rf"(?i:<{_TAG})": rf"(?i:<\s*+/{_TAG})",
    r"\[THINK\]": r"\[/THINK\]",  # Mistral
    "◁think▷": "◁/think▷",  # Kimi
    r"<\|begin_of_thought\|>": r"<\|end_of_thought\|>",  # OpenThinker
    r"<\|channel>(?:thought)?": r"<channel\|>",  # Gemma 4
    r"<\|channel\|>(?!final)(?:\w*+<\|message\|>)?": _FINAL,  # gpt-oss
    r"to=self<\|message\|>": rf"{_NEXT} ?to=user<\|message\|>",  # Muse
    r"<\|START_THINKING\|>": r"<\|END_THINKING\|>",  # Command
    r"<\|END_RESPONSE\|>": r"<\|START_RESPONSE\|>",
    r"<\|content_thinking\|>|<\|end_message\|>": r"<\|content_text\|>",  # Inkling
}
_OPENS, _CLOSES = "|".join(_MARKERS), "|".join(_MARKERS.values())
MARKER = re.compile(f"(?=[<[◁]|to=)(?:({_CLOSES})|({_OPENS}))")
_CLOSERS = {"<|channel>thought": "<channel|>", "<|START_THINKING|>": "<|END_THINKING|>"}


def said(reply: str) -> str:
    """What follows the last thought, or else what came before it."""
    first, *rest = MARKER.split(reply)
    if not rest:
        return first if first.strip() else ""
    parts, thinking = [first], False
    for closes, text in zip(rest[::3], rest[2::3], strict=True):
        if closes and not thinking:  # the chat template opened it
            parts = []
        thinking = not closes  # thinking that was cut short holds no answer
        parts += [text] if closes else []
    return next((text for text in reversed(parts) if text.strip()), "")


def opened(prompt: str) -> str:
    """The marker with which a chat template ends this prompt in a thought, if it does."""
    end = prompt[-64:].rstrip()
    return next((m[2] for m in MARKER.finditer(end) if m[2] and m.end() == len(end)), "")


def continuing(prompt: str, reply: str) -> str:
    """A reply that was written elsewhere, as it must go on from a thought that `prompt` opens."""
    if not (opener := opened(prompt)):
        return reply
    reply = reply.lstrip().removeprefix(opener).lstrip()
    closer = _CLOSERS.get(opener, f"{opener[0]}/{opener[1:]}")
    return reply if closer in reply else closer + reply

"""A tool and two reward functions, as TRL takes them."""

import re
from typing import Any


def multiply(a: int, b: int) -> int:
    """Multiply two numbers.

    Args:
        a: One number.
        b: The other.
    """
    return int(a) * int(b)


def correct(completions: list[Any], factors: list[list[int]], **kwargs: Any) -> list[float]:
    """1 if the last number in the last reply is the product."""
    numbers = [re.findall(r"\d+", chat[-1]["content"]) for chat in completions]
    return [float(n[-1:] == [str(a * b)]) for n, (a, b) in zip(numbers, factors, strict=True)]


def called(completions: list[Any], factors: list[list[int]], **kwargs: Any) -> list[float]:
    """1 if the first reply makes one call, and that with the right two numbers."""
    rewards = []
    for chat, (a, b) in zip(completions, factors, strict=True):
        calls = [call["function"] for call in chat[0].get("tool_calls", [])]
        right = [[{"name": "multiply", "arguments": {"a": x, "b": y}}] for x, y in ((a, b), (b, a))]
        rewards.append(float(calls in right))
    return rewards

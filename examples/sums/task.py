"""Two reward functions, as TRL takes them."""

import re
from typing import Any


def correct(completions: list[Any], answer: list[int], **kwargs: Any) -> list[float]:
    """1 if the reply's last number is the answer."""
    numbers = [re.findall(r"\d+", chat[-1]["content"]) for chat in completions]
    return [float(found[-1:] == [str(right)]) for found, right in zip(numbers, answer, strict=True)]


def brief(completion_ids: list[list[int]], **kwargs: Any) -> list[float]:
    return [-len(ids) / 16 for ids in completion_ids]

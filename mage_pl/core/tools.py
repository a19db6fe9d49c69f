"""Tools that an agent may call before it answers. Both values hold JSON as text, to be hashable."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self


@dataclass(frozen=True)
class Tool:
    """What the model is told of a tool. `parameters` is a JSON schema."""

    name: str
    description: str
    parameters: str = '{"type": "object", "properties": {}}'

    def as_dict(self) -> dict[str, Any]:
        """As chat templates take it."""
        described = {"name": self.name, "description": self.description}
        function = described | {"parameters": json.loads(self.parameters)}
        return {"type": "function", "function": function}


@dataclass(frozen=True)
class Call:
    """One call of a tool. One that could not be read has no `name`."""

    name: str = ""
    arguments: str = "{}"

    @classmethod
    def of(cls, given: Any) -> Self:
        """From `{name, arguments}`, alone or under `function`. The arguments may be JSON text."""
        try:
            function = given.get("function", given)
            name = function["name"]
            arguments = function.get("arguments", function.get("parameters")) or {}
            arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
            if isinstance(name, str) and isinstance(arguments, Mapping):
                text = json.dumps(arguments, ensure_ascii=False)
                return cls(_whole(name), _whole(text))
        except (AttributeError, KeyError, TypeError, ValueError, RecursionError):
            pass
        return cls()

    def as_dict(self) -> dict[str, Any]:
        """As chat templates take it, and as TRL's reward functions see it."""
        function = {"name": self.name, "arguments": json.loads(self.arguments)}
        return {"type": "function", "function": function}

    def __str__(self) -> str:
        return f"{self.name}({self.arguments})" if self.name else "an unreadable call"


@dataclass(frozen=True)
class Calls:
    """Those in one reply, and the `text` that it has beside them."""

    text: str = ""
    each: tuple[Call, ...] = ()


def _whole(text: str) -> str:
    """JSON can spell half of a character, which no tokenizer takes."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")

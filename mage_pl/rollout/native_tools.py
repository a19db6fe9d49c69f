"""Tools in the format of the model's own chat template."""

import logging
from collections.abc import Sequence
from copy import copy
from os.path import commonprefix
from typing import Any

from mage_pl.core.errors import ConfigError, import_extra
from mage_pl.core.messages import Message, Tokens
from mage_pl.core.tools import Call, Calls, Tool
from mage_pl.rollout import plain_tools, thoughts
from mage_pl.rollout.chat_template import ChatTemplate

log = logging.getLogger(__name__)
_TOOL = Tool(
    "tool_7305",
    "About 7306.",
    '{"type": "object", "properties": {"x": {"type": "string", "description": "An x."}}}',
)
_CALL = Call(_TOOL.name, '{"x": "v7307"}')
_ASKED, _CALLING = Message("user", "7304"), Message("assistant", "", _CALL)
_RESULT = Message("tool", "7308", _CALL)


class NativeTools:
    """Writes and reads calls. `schema` is a `response_template`, or `None` for the plain form."""

    def __init__(self, tokenizer: Any, template: ChatTemplate, schema: Any) -> None:
        self._tokenizer, self._template, self._schema = tokenizer, template, schema

    def written(self, text: str, call: Call) -> str:
        """A reply that makes this call, with whatever the template puts after it."""
        prompt = self._template.prompt([_ASKED], [_TOOL])
        whole = self._template.whole([_ASKED, Message("assistant", text, call)], [_TOOL])
        shared = commonprefix([prompt, whole])  # noqa: RUF071 (they are no paths)
        if shared != prompt and shared.rfind("<") > shared.rfind(">"):  # within two markers
            shared = shared[: shared.rfind("<")]
        return thoughts.continuing(prompt, whole[len(shared) :])

    def read(self, prompt: Tokens, ids: Tokens, tools: Sequence[Tool]) -> Calls | None:
        """`None` if the reply is to be read as the plain form is."""
        if self._schema is None:
            return None
        try:
            message = self._tokenizer.parse_response(
                list(ids), self._schema, prefix=list(prompt), tools=[t.as_dict() for t in tools]
            )
        except (ValueError, TypeError, LookupError, RecursionError):
            return Calls(self._tokenizer.decode(list(ids), skip_special_tokens=True), (Call(),))
        calls = tuple(map(Call.of, message.get("tool_calls") or ()))
        return Calls(str(message.get("content") or "").strip(), calls)

    def reads_what_it_writes(self) -> bool:
        texts = self._template.prompt([_ASKED], [_TOOL]), self.written("", _CALL)
        prompt, ids = (self._tokenizer(text, add_special_tokens=False).input_ids for text in texts)
        calls = self.read(prompt, ids, [_TOOL]) or plain_tools.read(thoughts.said(texts[1]))
        return calls.each == (_CALL,)


def of_model(tokenizer: Any, template: ChatTemplate) -> NativeTools | None:
    """`None` unless the template shows a tool, a call and a result, and its calls can be read."""
    try:
        offer = template.prompt([_ASKED], [_TOOL])
        used = template.prompt([_ASKED, _CALLING, _RESULT], [_TOOL])
    except ConfigError:
        return None
    if not ("7306" in offer and "v7307" in used and "7308" in used):
        return None
    for schema in (lambda: getattr(tokenizer, "response_template", None), lambda: _trls(tokenizer)):
        if (native := NativeTools(tokenizer, template, schema())).reads_what_it_writes():
            return native
    log.warning("The tokenizer has no `response_template` for its tool calls: plain ones are used.")
    return None


def _trls(tokenizer: Any) -> Any:
    """TRL keeps a `response_template` for each well-known chat template that lacks one."""
    add = import_extra("trl.chat_template_utils", "tools").add_response_schema
    try:
        return add(copy(tokenizer)).response_template
    except ValueError:
        return None

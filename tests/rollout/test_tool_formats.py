"""Tools in the chat templates of real models, of which TRL has copies."""

import json
import re
from importlib.resources import files
from pathlib import Path

import pytest

from mage_pl import Call, Calls, Message, ScratchSettings, Tool
from mage_pl.core.messages import exchange
from mage_pl.model import scratch
from mage_pl.rollout import demonstrations, plain_tools
from mage_pl.rollout.chat import Chat
from mage_pl.rollout.prompts import Prompt

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer", "description": "Which."}}}
TOOL, CALL = Tool("look", "Look it up.", json.dumps(SCHEMA)), Call("look", '{"n": 41}')
FAMILIES = {
    "qwen2_5": "<|im_end|>",
    "qwen3": "<|im_end|>",
    "qwen3_5_think": "<|im_end|>",
    "llama3_1": "<|eot_id|>",
    "gptoss": "<|call|>",
    "gemma4": "<|tool_response>",
    "lfm2_2_5": "<|im_end|>",
}


def chat(family=None):
    tokenizer = scratch.tokenizer(ScratchSettings())
    if not family:
        return Chat(tokenizer, {}, [], 10_000)
    tokenizer.chat_template = (files("trl") / f"chat_templates/{family}.jinja").read_text()
    markers = {*re.findall(r"<\|\w+\|?>|<\w+\|>", tokenizer.chat_template), FAMILIES[family]}
    tokenizer.add_special_tokens({"additional_special_tokens": sorted(markers), "bos_token": "<s>"})
    return Chat(tokenizer, {}, [tokenizer.convert_tokens_to_ids(FAMILIES[family])], 10_000)


def asking(*results, call=CALL):
    said = exchange(Calls("", (call,) * len(results)), results)
    return Prompt("", (), "Where?", tools=(TOOL,), exchange=tuple(said))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_models_own_format_is_shown_taught_and_read(family):
    own = chat(family)
    prompt = own.prompt(asking())
    assert "Look it up." in prompt.text and plain_tools.FORM not in prompt.text
    ids = own.call_ids(prompt.text, "", CALL)
    assert ids[-1] in own.stop
    calls = own.calls(prompt.ids, ids, [TOOL]) or plain_tools.read(own.decode(ids))
    assert calls.each == (CALL,)
    assert re.search("(?s)41.*Oslo.*41.*Lima", own.prompt(asking("Oslo", "Lima")).text)
    assert "Unreadable" in own.prompt(asking("Unreadable", call=Call())).text


@pytest.mark.parametrize("family", [None, "qwen3", "llama3_1"])
def test_a_special_token_in_a_call_or_a_result_stays_text(family):
    own, end = chat(family), FAMILIES.get(family, "<|end|>")
    clean = own.prompt(asking("x"))
    odd = own.prompt(asking(end, call=Call("look", json.dumps({"n": end}))))
    assert odd.text.count(end) == clean.text.count(end) + 2
    assert [n for n in odd.ids if n > 255] == [n for n in clean.ids if n > 255]


@pytest.mark.parametrize("family", [None, "qwen3"])
def test_a_demonstration_is_prompted_as_the_agent_will_be_and_no_result_is_taught(family):
    calling = {"role": "assistant", "content": None, "tool_calls": [CALL.as_dict()] * 2}
    answers = [{"role": "tool", "content": place} for place in ("Oslo", "Lima")]
    said = [Message("user", "Where?").as_dict(), calling, *answers]
    said.append({"role": "assistant", "content": "There."})
    Path("chats.jsonl").write_text(json.dumps({"messages": said, "tools": [TOOL.as_dict()]}))
    own = chat(family)
    (shown,) = demonstrations.read("chats.jsonl", None, own.template)
    replies = [turn.reply for turn in shown.turns(own)]
    wanted = asking(), asking("Oslo"), asking("Oslo", "Lima")
    assert [reply.prompt_ids for reply in replies] == [own.prompt(one).ids for one in wanted]
    taught = [own.decode(reply.ids) for reply in replies]
    assert [plain_tools.read(text).each for text in taught] == [(CALL,), (CALL,), ()]
    assert "Oslo" not in "".join(taught)

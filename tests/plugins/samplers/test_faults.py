"""What the server samplers make of each kind of answer."""

import asyncio
import gzip
from email.utils import formatdate
from types import SimpleNamespace

import pytest
import torch
from helpers import plain
from servers import chat, error, serving
from toys import Doors

from mage_pl import ConfigError, LoraSettings, Message, PolicySettings, Request, RunError, Task
from mage_pl.rollout import scheduler
from mage_pl.rollout.responders import TextResponder
from mage_plugins.memories import NoMemory
from mage_plugins.samplers import server
from mage_plugins.samplers.openai import OpenAI
from mage_plugins.samplers.vllm.sampler import VLLM

ASKED = (Message("user", "?"),)


def choice(finish="stop", **message):
    return 200, {"choices": [{"message": message or None, "finish_reason": finish}]}


def tokens(ids, finish):
    logprobs = {"token_logprobs": [-1.0] * len(ids)}
    return 200, {"choices": [{"token_ids": ids, "logprobs": logprobs, "finish_reason": finish}]}


@pytest.fixture(scope="module")
def script():
    """One server for all. It gives its `answers` in turn, and then the last again."""
    held = SimpleNamespace()

    def answer(path, body, headers):
        if "lora" in path:
            return 200, "Success"
        held.bodies.append(body)
        given = held.answers.pop(0) if len(held.answers) > 1 else held.answers[0]
        return given(body) if callable(given) else given

    with serving(answer) as held.url:
        yield held


@pytest.fixture
def ask(script, monkeypatch):
    """The completion of one request. Pauses are noted, and take no time."""
    sleep, script.bodies, script.pauses = asyncio.sleep, [], []
    monkeypatch.setattr(asyncio, "sleep", lambda s: (s and script.pauses.append(s)) or sleep(0))
    no_probe = SimpleNamespace(requests=[], compare=lambda *args: None)
    monkeypatch.setattr("mage_plugins.samplers.vllm.sampler.Probe", lambda *args: no_probe)

    def run(*answers, kind=OpenAI, temperature=0.7, **fields):
        script.answers = list(answers)
        sampler = kind(url=script.url, **({"model": "m"} if kind is OpenAI else {}), **fields)
        settings = PolicySettings(lora=LoraSettings())
        policy = {"settings": settings, "is_part": False, "dtype": torch.float32}
        sampler.load(SimpleNamespace(save_adapter=lambda folder: None, **policy))
        try:
            sampler.submit(Request(0, (1,), 0, 3, temperature=temperature, messages=ASKED))
            while not (done := sampler.poll()):
                pass
            return done[0]
        finally:
            sampler.unload()
            sampler.close()

    return run


@pytest.mark.parametrize(
    "fault",
    [
        (200, '{"choices": [{"mess', {"Content-Length": 500}),
        (200, "<html>"),
        (200, "[" * 100_000),
        (200, {"error": {"message": "upstream failed"}}),
        choice(),
        choice(content=7),
        choice("abort", content="half"),
        choice("error", content="half"),
        choice("content_filter", content="half"),
        error(409, "conflict"),
        error(529, "overloaded"),
    ],
    ids=lambda fault: str(fault)[:40],
)
def test_a_cut_or_odd_answer_is_asked_for_again(ask, script, fault):
    assert ask(fault, chat("whole")).text == "whole"
    assert len(script.bodies) == 2 and script.bodies[0] == script.bodies[1]


@pytest.mark.parametrize(
    ("answer", "text", "finish"),
    [
        (choice(content=[{"type": "thinking"}, {"type": "text", "text": "a"}, "b"]), "ab", "stop"),
        (choice("length", content=None, reasoning_content="<action>a</action>"), "", "length"),
        (choice("MAX_TOKENS", content="a", refusal=None), "a", "length"),
        (choice(None, content="a"), "a", "stop"),
        (
            (200, b'\xef\xbb\xbf{"choices": [{"message": {"content": "\xf0\x9f"}}]}'),
            "\ufffd",
            "stop",
        ),
    ],
)
def test_a_reply_in_any_of_its_forms(ask, answer, text, finish):
    done = ask(answer)
    assert (done.text, done.finish) == (text, finish)


@pytest.mark.parametrize(
    "answer",
    [
        choice("content_filter"),
        choice(content=None, refusal="I cannot help."),
        choice(content=[{"type": "refusal", "refusal": "No."}]),
        error(400, "The prompt was filtered by the content management policy."),
    ],
)
def test_what_a_server_withholds_is_no_reply(ask, answer):
    assert ask(answer, retries=1).finish == "refused"


def test_a_refusal_fails_its_meta_episode_and_is_no_invalid_move(script):
    script.answers, script.bodies = (
        [choice("content_filter"), chat("left \ud83d"), chat("left")],
        [],
    )
    sampler = OpenAI(url=script.url, model="m", retries=0, concurrency=1)
    sampler.load(None)
    responder = TextResponder(1000, sampler, 1.0)
    (group,) = scheduler.play_groups(
        [Task(Doors(), 0)], 2, plain(episodes=1), NoMemory(), lambda m: scheduler.play(m, responder)
    )
    sampler.unload()
    assert len(group.failures) == 1 and "content_filter" in group.failures[0]
    assert [turn.reply.text for turn in group.members[0].turns] == ["left \ufffd", "left"]


def reasoning_model(body):
    if "max_tokens" in body:
        return error(400, "'max_tokens' is unsupported by this model: use 'max_completion_tokens'.")
    if name := next((name for name in ("temperature", "top_p") if name in body), None):
        return error(400, f"Unsupported value: this model does not support that '{name}'.")
    return chat("fine")


def test_a_reasoning_model_gets_the_fields_that_it_takes(ask, script, caplog):
    assert ask(reasoning_model).text == "fine"
    assert script.bodies[-1]["max_completion_tokens"] == 3
    assert "does not take `temperature`" in caplog.text
    with pytest.raises(ConfigError, match="cannot decode greedily"):
        ask(reasoning_model, temperature=0)
    with pytest.raises(ConfigError, match=r"refused the request.*top_p"):
        ask(reasoning_model, extra_body={"top_p": 0.5})


def test_a_rate_limit_is_outlasted_and_its_waits_are_announced(ask, script, caplog):
    with pytest.raises(RunError, match=r"HTTP 429.*after 6 tries"):
        ask(error(429, "slow down"))
    assert 120 < sum(script.pauses) < 150
    assert caplog.text.count("to try again") == 1


def test_the_pause_that_a_server_asks_for(ask, script, monkeypatch):
    monkeypatch.setattr("mage_plugins.samplers.faults.time", lambda: 1000)
    asked = (
        {"retry-after-ms": 250, "Retry-After": 9},
        {"Retry-After": formatdate(1060, usegmt=True)},
    )
    ask(*((*error(429, ""), headers) for headers in asked), chat(""))
    assert script.pauses == [0.25, 60]
    with pytest.raises(RunError, match="wait 86,400 s"):
        ask((*error(429, ""), {"Retry-After": 86400}))
    with pytest.raises(RunError, match="quota is used up"):
        ask(error(429, "insufficient_quota"))


def test_a_reply_that_drips_is_timed_out(ask):
    def drip():
        while True:
            yield b" "

    with pytest.raises(RunError, match=r"no answer within 0\.1 s, after 1 try"):
        ask((200, drip()), timeout=0.1, retries=0)


@pytest.mark.parametrize("status", [200, 500])
def test_a_body_has_a_limit_once_unpacked(ask, monkeypatch, status):
    monkeypatch.setattr(server, "MAX_BODY_BYTES", 2**20)
    with pytest.raises(RunError, match="too large: the limit is 1 MiB"):
        ask((status, gzip.compress(b" " * 2**21), {"Content-Encoding": "gzip"}), retries=0)


def test_vllm_never_gives_an_aborted_or_shortened_reply(ask):
    done = ask(tokens([5], "abort"), tokens([], "stop"), tokens([5, 6, 7], "length"), kind=VLLM)
    assert (done.ids, done.finish) == ((5, 6, 7), "length")
    with pytest.raises(ConfigError, match=r"at 2 of 3 tokens.*--max-model-len"):
        ask(tokens([5, 6], "length"), kind=VLLM)


@pytest.mark.parametrize(
    ("served", "named", "same"),
    [
        ({"id": "org/small"}, None, True),
        ({"id": "alias", "root": "/hub/models--org--small/snapshots/1a2b"}, None, True),
        ({"id": "/copies/small"}, None, True),
        ({"id": "/copies/renamed"}, "/copies/renamed", True),
        ({"id": "other/small"}, None, False),
        ({"id": "org/small", "root": "org/large"}, None, False),
    ],
)
def test_vllm_must_serve_the_model_in_training(script, served, named, same):
    adapter = {"id": "org/small", "parent": served["id"]}
    script.answers, script.bodies = [(200, {"data": [served, adapter]})], []
    sampler, policy = VLLM(url=script.url, base_model=named), PolicySettings(name="org/small")
    if same:
        sampler.check(policy)
    else:
        with pytest.raises(ConfigError, match="the model in training is org/small"):
            sampler.check(policy)

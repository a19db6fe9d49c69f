"""Testing and playing through an OpenAI-compatible endpoint."""

import asyncio
import io
import json
import re
import signal
import threading
import time
from pathlib import Path

import pytest
import requests
from models import save_model
from runs import PATIENCE, free_port, started
from servers import chat, error, serving

from mage_pl.model import loading

KEY = "sk-not-a-real-key"


@pytest.fixture
def ask(mage, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    monkeypatch.setattr(loading, "find", lambda _: pytest.fail("a local model was looked for"))

    def run(url, *flags, command="test", baseline="reflexion", status=0):
        configs = [
            "--config=games/kuhn",
            f"--config=baselines/{baseline}",
            "--trainer.default_root_dir=run",
        ]
        sampler = [
            "--model.sampler=openai",
            f"--model.sampler.url={url}",
            "--model.sampler.model=some",
        ]
        small = ["--data.test={exact: false, tasks: 3}", "--model.sampler.backoff=0"]
        return mage(command, *configs, *sampler, *small, *flags, status=status)

    return run


def always_bet(path, body, headers):
    assert path == "/v1/chat/completions"
    prompt = body["messages"][0]["content"]
    move = "call" if "Moves: fold" in prompt else "bet"
    return chat(
        "<remark>be bold \x1b[2J</remark>" if "<remark>" in prompt else f"<action>{move}</action>"
    )


@pytest.mark.parametrize(("baseline", "remembers"), [("react", False), ("reflexion", True)])
def test_the_baselines_run_on_an_endpoint(ask, baseline, remembers):
    prompts = []
    with serving(
        lambda *sent: prompts.append(sent[1]["messages"][0]["content"]) or always_bet(*sent)
    ) as url:
        ask(url, "--data.test.exact=true", "--data.env.seats=[0]", baseline=baseline)
    panel = json.loads(Path("run/test.json").read_text())["panels"]["in_domain"]
    assert [row["reward"]["mean"] for row in panel["episodes"]] == pytest.approx([-0.1] * 3)
    assert any("Note 2: be bold" in prompt for prompt in prompts) == remembers


def test_a_long_prompt_loses_its_oldest_memory_here_too(ask):
    prompts = []

    def wordy(path, body, headers):
        prompts.append(body["messages"][0]["content"])
        return chat(f"<remark>{'x' * 400}</remark><action>bet</action><action>call</action>")

    with serving(wordy) as url:
        ask(url, "--model.rollout.max_prompt_tokens=300", "--data.env.max_turns=1")
    assert any("Note 2: x" in prompt for prompt in prompts)
    assert not any("Note 2: x" in prompt and "Note 1" in prompt for prompt in prompts)


def test_a_person_plays_an_endpoint_and_its_text_stays_text(ask, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("fold\n" * 3))
    with serving(always_bet) as url:
        out = ask(url, "--data.env.seats=[0]", command="play").out
    assert "The agent's note 2: be bold \\x1b[2J" in out and "\x1b" not in out
    assert "The agent's rewards: +1 +1 +1" in out


def test_concurrency_is_used_and_bounded(ask):
    three, flight, lock = threading.Barrier(3), {"now": 0, "most": 0, "all": 0}, threading.Lock()

    def counting(*sent):
        with lock:
            flight.update(now=flight["now"] + 1, all=flight["all"] + 1)
            flight["most"], early = max(flight["most"], flight["now"]), flight["all"] <= 3
        if early:
            three.wait(PATIENCE)
        time.sleep(0.01)
        with lock:
            flight["now"] -= 1
        return always_bet(*sent)

    with serving(counting) as url:
        ask(url, "--model.sampler.concurrency=3")
    assert flight["most"] == 3


def test_retries_back_off_and_honour_retry_after(ask, monkeypatch):
    pauses, faults = [], [(*error(429, "slow down"), {"Retry-After": s}) for s in (7, 0.5, "soon")]
    faults += [error(503, "busy")] * 2
    sleep = asyncio.sleep
    monkeypatch.setattr(
        "asyncio.sleep", lambda seconds: (seconds and pauses.append(seconds)) or sleep(0)
    )
    with serving(lambda *sent: faults.pop(0) if faults else always_bet(*sent)) as url:
        ask(url, "--model.sampler.concurrency=1", "--model.sampler.backoff=1")
    assert pauses[:2] == [7, 0.5]
    assert [int(pauses[2] / 8), *map(int, pauses[3:])] == [4, 8, 16]  # with up to 1 s of jitter


def test_a_server_that_never_answers_is_timed_out(ask):
    release, tries = threading.Event(), []

    def silent(path, body, headers):
        tries.append(body["seed"])
        release.wait(PATIENCE)
        return chat("")

    with serving(silent) as url:
        slow = ["--model.sampler={timeout: 0.2, retries: 1, concurrency: 1}"]
        assert "no answer within 0.2 s, after 2 tries" in ask(url, *slow, status=1).err
        release.set()
    assert tries.count(tries[0]) == 2


@pytest.mark.parametrize(
    ("answer", "status", "message"),
    [
        (error(401, f"Incorrect API key provided: {KEY}"), 2, "refused the key"),
        (error(404, "The model `some` does not exist."), 2, "does not serve the model 'some'"),
        (
            error(400, "This model's maximum context length is 64 tokens."),
            2,
            "a prompt is too long",
        ),
        (error(400, f"No seed for {KEY}"), 2, "refused the request"),
        (error(500, "oops"), 1, 'oops", "code": 500}}\', after 6 tries'),
        ((200, "<html>"), 1, "the reply to chat/completions is not JSON"),
        ((200, {"choices": []}), 1, "lacks a field"),
        ((307, "", {"Location": "/elsewhere"}), 2, "HTTP 307"),
    ],
)
def test_a_servers_refusal_is_explained_without_the_key(ask, answer, status, message):
    with serving(lambda *_: answer) as url:
        result = ask(url, "--model.sampler.api_key_env=MY_KEY", status=status)
    assert message in result.err and KEY not in result.out + result.err


def test_no_openai_variable_reaches_a_server(ask, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: private\nUser-Agent: private")
    sent = []
    with serving(lambda *s: sent.append(str(s[2])) or always_bet(*s)) as url:
        ask(url)
    assert sent and not re.search("private|Authorization", "".join(sent))


def test_the_key_is_sent_and_never_saved_or_printed(ask, caplog):
    sent = set()
    caplog.set_level("DEBUG")
    with serving(lambda *s: sent.add(s[2]["Authorization"]) or always_bet(*s)) as url:
        shown = [
            ask(url, "--model.sampler.api_key_env=MY_KEY", *more)
            for more in ([], ["--print_config"])
        ]
    assert sent == {f"Bearer {KEY}"}
    assert KEY not in "".join(result.out + result.err for result in shown) + caplog.text
    assert not any(
        KEY.encode() in path.read_bytes() for path in Path().rglob("*") if path.is_file()
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--model.sampler.api_key_env=UNSET_VARIABLE"], "holds no key"),
        ([f"--model.sampler.api_key_env={KEY}"], "not the key itself"),
        ([f"--model.sampler.url=http://me:{KEY}@127.0.0.1/v1"], "url is saved with the run"),
        (["--model.sampler.url=127.0.0.1:1"], "url must look like"),
        (["--model.rollout.action.format=choice"], "cannot constrain a reply"),
    ],
)
def test_mistakes_are_refused_before_anything_is_sent(ask, flags, message):
    err = ask("http://127.0.0.1:1/v1", *flags, status=2).err
    assert message in err and KEY not in err


def test_an_endpoint_cannot_be_trained_and_has_no_default_address(ask, mage):
    assert "not `fit`" in ask("http://127.0.0.1:1/v1", command="fit", status=2).err
    assert (
        "url is required"
        in mage("test", "--config=kuhn_tiny", "--model.sampler=openai", status=2).err
    )


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_a_test_that_waits_for_a_stalled_server(number):
    asked, release = threading.Event(), threading.Event()
    with serving(lambda *_: asked.set() or (release.wait() and chat(""))) as url:
        flags = [
            "--config=games/kuhn",
            f"--model.sampler={{name: openai, model: some, url: '{url}'}}",
        ]
        with started("-m", "mage_pl", "test", *flags) as process:
            for _ in range(PATIENCE * 5):
                assert process.poll() is None, process.stdout.read()
                if asked.wait(0.2):
                    break
            assert asked.is_set()
            process.send_signal(number)
            assert process.wait(PATIENCE) != 0
        release.set()


def test_a_real_transformers_server(ask, monkeypatch):
    model, port = save_model(Path("model").absolute()), free_port()
    url, serve = (
        f"http://127.0.0.1:{port}/v1",
        ["-m", "transformers.cli.transformers", "serve", model],
    )
    with started(
        *serve, "--host=127.0.0.1", f"--port={port}", "--device=cpu", HF_HUB_OFFLINE="1"
    ) as server:
        for _ in range(PATIENCE * 5):
            assert server.poll() is None, server.stdout.read()
            try:
                requests.get(f"http://127.0.0.1:{port}/health", timeout=5)
                break
            except requests.ConnectionError:
                time.sleep(0.2)
        short = [
            f"--model.rollout.{kind}={{format: plain, max_tokens: 4}}"
            for kind in ("action", "reflection")
        ]
        short += ["--data.env={max_turns: 1, seats: [0]}", "--data.test={tasks: 2, temperature: 0}"]
        ask(url, f"--model.sampler.model={model}", *short)
        panel = json.loads(Path("run/test.json").read_text())["panels"]["in_domain"]
        assert (panel["meta_episodes"], panel["episodes"][2]["reward"]["mean"]) == (
            2,
            -1,
        )  # it babbles
        out = ask(url, f"--model.sampler.model={model}", *short, command="play").out
        assert len(notes := re.findall(r"note \d: (.+)", out)) == 2
        assert set(notes) != {"(nothing readable)"}
        assert "does not serve the model 'some'" in ask(url, *short, status=2).err

"""Every built-in plugin passes the checks of `mage check`."""

import json
import shutil
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import numpy
import pytest
from helpers import ROOT
from models import save_model
from servers import LikeVLLM, chat, serving

from mage_pl.config import registry
from mage_pl.core.plugins import KINDS
from mage_pl.testing import check_plugin
from mage_plugins.retrieval import embedder

BUILT_IN = [
    pytest.param(kind, name, id=f"{kind.__name__.lower()}-{name}")
    for kind in KINDS
    for name in registry.names(kind)
    if any(origin.startswith("mage_plugins.") for origin in registry.origins(kind, name))
    and name != "openenv"  # which is checked where its server runs
]


def opponent(**player):
    return ["--data.population.opponents", json.dumps([{"name": "one", "player": player}])]


@pytest.fixture
def flags(shared, monkeypatch):
    """What each plugin needs beyond its defaults. No server or model is a real one."""

    def endpoint():
        url = held.enter_context(serving(lambda *request: chat("<action>check</action>")))
        return {"name": "openai", "url": url, "model": "any"}

    def vllm():
        url = held.enter_context(serving(LikeVLLM(model := str(save_model("model")))))
        policy = json.dumps({"name": model, "lora": {"rank": 2}})
        return ["--model.policy", policy, "--model.sampler.url", url]

    def letter_counts():
        def encode(text, **options):
            counts = numpy.array([0.1, *map(text.count, "JQKbcf")])
            return counts / numpy.linalg.norm(counts)

        embedder._embed.cache_clear()
        held.callback(embedder._embed.cache_clear)
        monkeypatch.setattr(embedder, "load", lambda name: SimpleNamespace(encode=encode))
        return []

    def one_game_a_split():
        """Each takes seconds to load."""
        games = sorted(shared("data/alfworld").rglob("game.tw-pddl"))
        for game, split in zip(games, ("train", "valid_train", "valid_seen"), strict=False):
            shutil.copytree(game.parent, Path("json_2.1.1", split, *game.parts[-3:-1]))
        return ["--data.env.path=json_2.1.1", "--data.env.workers=1"]

    def rows():
        lines = (json.dumps({"prompt": f"Say {n}.", "answer": str(n)}) for n in range(24))
        Path("rows.jsonl").write_text("\n".join(lines))
        return ["--data.env.path=rows.jsonl"]

    game = "{name: b, env: kuhn, opponents: [{name: one, player: random}]}"
    maze = "{name: c, env: {name: maze, held_out_levels: 16}, held_out: true}"
    parts = f"[{{name: a, env: mastermind}}, {game}, {maze}]"
    stages = "[{env: {seats: [0]}, until_success: 0.1}, {env: {seats: [1]}, until_step: 5}]"
    with ExitStack() as held:
        yield {
            "alfworld": one_game_a_split,
            "dataset": rows,
            "math": lambda: ["--data.env.path", shared("data/gsm8k")],
            "webshop": lambda: ["--data.env.path", shared("data/webshop")],
            "shopper": lambda: [
                "--config=pretrained/webshop",
                "--data.env.path",
                shared("data/webshop"),
            ],
            "maze": lambda: ["--data.env.held_out_levels=16"],
            "sokoban": lambda: ["--data.env.held_out_levels=16"],
            "mix": lambda: ["--data.env.parts", parts],
            "checkpoint": lambda: opponent(name="checkpoint", path=str(ROOT / "tests/formats/v1")),
            "model": lambda: opponent(name="model", path=str(save_model("model"))),
            "sampler": lambda: opponent(name="sampler", sampler=endpoint()),
            "switch": lambda: opponent(name="switch", first="random", then="kuhn_counter"),
            "difficulty": lambda: ["--data.curriculum.stages", stages],
            "a_mem": letter_counts,
            "memento": letter_counts,
            "openai": lambda: ["--model.sampler", json.dumps(endpoint())],
            "vllm": vllm,
        }


def test_every_kind_has_built_in_plugins():
    assert {case.values[0] for case in BUILT_IN} == set(KINDS)


@pytest.mark.parametrize(("kind", "name"), BUILT_IN)
def test_a_built_in_plugin_keeps_its_contract(kind, name, flags):
    check_plugin(name, *flags.get(name, list)(), kind=kind)

"""`make gpu-check`: every GPU path against the CPU's result, then speed and memory at 4B.

It downloads nothing: the models are random. The last line is JSON, and the status is 1 if a path
disagrees with the CPU.
"""

import argparse
import gc
import json
import multiprocessing
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import transformers
from torch import Tensor
from torch.distributed.device_mesh import init_device_mesh

from mage_pl.core.messages import Request
from mage_pl.core.ranks import Ranks
from mage_pl.core.settings import (
    LoraSettings,
    LossSettings,
    OptimizerSettings,
    PolicySettings,
    RolloutSettings,
    ScratchSettings,
)
from mage_pl.core.trajectory import Reply, Turn
from mage_pl.inference.engine import Engine
from mage_pl.model import flex, loading, scratch, shards
from mage_pl.model.policy import Policy
from mage_pl.training.batch import MicroBatch
from mage_pl.training.loss import Terms, policy_loss
from mage_pl.training.update import Updater
from mage_plugins.losses import PPO

SMALL = {
    "hidden_size": 128,
    "intermediate_size": 192,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "vocab_size": 512,
    "initializer_range": 0.05,
}
QWEN3_4B = {
    "hidden_size": 2560,
    "intermediate_size": 9728,
    "num_hidden_layers": 36,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "vocab_size": 151936,
    "tie_word_embeddings": True,
}
FAMILIES: dict[str, dict[str, Any]] = {
    "qwen3": {},
    "qwen3_moe": {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 64},
    "gemma2": {"attn_logit_softcapping": 5.0, "sliding_window": 8192},
    "gemma3_text": {"sliding_window": 16},
    "lfm2": {"layer_types": ["conv", "full_attention"]},
}
# The most that a log-probability may be off on average, and the gradient as a share of its norm.
ALLOWED = {"float32": (1e-4, 1e-3), "bfloat16": (0.02, 0.08)}


@dataclass(frozen=True)
class Case:
    name: str
    family: str = "qwen3"
    lora: bool = True
    sharded: bool = False
    recomputes: bool = False


CASES = [
    Case("token tree, LoRA"),
    Case("token tree, all weights, checkpointing", lora=False, recomputes=True),
    Case("FSDP, LoRA", sharded=True),
    Case("FSDP, all weights", lora=False, sharded=True),
    Case("mixture of experts", "qwen3_moe"),
    Case("token tree, the model's own attention", "gemma2"),
    Case("rows, past a sliding window", "gemma3_text"),
    Case("rows, hybrid layers", "lfm2"),
]


class _Alone(Ranks):
    def syncing(self, last: bool) -> Any:
        return torch.enable_grad()


def save(folder: str, family: str, shape: dict[str, Any], device: str = "cpu") -> None:
    words = scratch.tokenizer(ScratchSettings())
    ids = dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"), words.eos_token_id)
    config = transformers.AutoConfig.for_model(family, **shape | ids | FAMILIES[family])
    torch.manual_seed(0)
    with torch.device(device):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(folder)
    words.save_pretrained(folder)


def load(folder: str, case: Case, dtype: torch.dtype, device: str) -> Policy:
    lora = LoraSettings() if case.lora else None
    settings = PolicySettings(name=folder, lora=lora, activation_checkpointing=case.recomputes)
    policy = Policy(loading.find(settings), RolloutSettings(), dtype, reference=True)
    torch.manual_seed(1)
    for name, weight in policy.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(weight, std=0.02)
    return policy.to(device)


def sample(policy: Policy, prompts: int, length: int, replies: int, tokens: int) -> list[Turn]:
    """`replies` to each prompt, of `tokens` each. Half of a prompt is shared, and lengths vary."""
    draws, size = random.Random(0), policy.base.config.vocab_size
    stem = draws.choices(range(size), k=length // 2)
    asked = [(*stem, *draws.choices(range(size), k=length // 2 - n)) for n in range(prompts)]
    asked = [prompt for prompt in asked for _ in range(replies)]
    turns: dict[Any, Turn] = {}
    with shards.gathered(policy):
        engine = Engine(policy, 2**16, 2**12)
        for key, prompt in enumerate(asked):
            engine.submit(Request(key, prompt, key, tokens))
        while len(turns) < len(asked):
            for done in engine.step():
                reply = Reply("", "", asked[done.key], done.ids, done.logprobs)
                turns[done.key] = Turn(0, "act", "", reply, advantage=done.key % 3 - 0.8)
    return [turns[key] for key in sorted(turns)]


def updater(policy: Policy, tokens: int = 4096) -> Updater:
    alone: Any = _Alone()
    return Updater(policy, OptimizerSettings(micro_batch_tokens=tokens), alone, Tensor.backward)


def loss(policy: Policy, batch: MicroBatch) -> Terms:
    with policy.reference():
        reference = batch.score(policy, 1).logprob
    tokens = batch.score(policy, 1)
    settings = LossSettings(policy=PPO(), kl=0.1)
    return policy_loss(tokens, tokens.logprob.detach(), reference, settings, 0)


def gradient(policy: Policy, turns: list[Turn]) -> tuple[float, Tensor]:
    """The mean distance of its log-probabilities from the sampled ones, and the gradient."""
    update = updater(policy)
    gap = update.gradient(turns, partial(loss, policy))["sampler_gap"]
    parts: list[Any] = [weight.grad for weight in update.parameters]
    return gap, torch.cat([shards.whole(part).flatten().cpu() for part in parts])


def compare(case: Case, precision: str, device: str = "cuda") -> dict[str, Any]:
    """Sample and take a gradient on the device. The CPU does both again, in float32."""
    with tempfile.TemporaryDirectory() as folder:
        save(folder, case.family, SMALL)
        ours = load(folder, case, getattr(torch, precision), device)
        plain = load(folder, case, torch.float32, "cpu")
        if case.sharded:
            if not dist.is_initialized():
                dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
            shards.split(ours, init_device_mesh(device, (1,)))
        turns = sample(ours, 4, 120, 3, 16)
        (_, found), (gap, wanted) = gradient(ours, turns), gradient(plain, turns)
    error = ((found - wanted).norm() / wanted.norm()).item()
    compiled = flex.works(ours.device, ours.dtype, 64) if device == "cuda" else True
    right = compiled and gap <= ALLOWED[precision][0] and error <= ALLOWED[precision][1]
    return {"path": f"{case.name}, {precision}", "logprob": gap, "gradient": error, "right": right}


def compare_all(cases: list[Case], precision: str) -> list[dict[str, Any]]:
    _quiet()
    torch.set_num_threads(2)
    results = [compare(case, precision) for case in cases]
    if dist.is_initialized():
        dist.destroy_process_group()
    return results


def fit(folder: str, accelerator: str, strategy: str) -> Tensor:
    """Two steps of `mage fit`, and the average of their gradients that AdamW keeps."""
    run = Path(folder, f"{accelerator}-{strategy}")
    flags = {"default_root_dir": run, "accelerator": accelerator, "strategy": strategy}
    flags |= {"devices": 1, "max_steps": 2, "precision": "32-true"}
    command = [sys.executable, "-m", "mage_pl", "fit", "--config=kuhn_tiny", "--model.loss.kl=0.1"]
    command += [f"--trainer.{name}={value}" for name, value in flags.items()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=400)
    if done.returncode:
        raise RuntimeError(f"`mage fit` failed on the {accelerator}:\n{done.stderr}")
    (state,) = torch.load(run / "last.ckpt", "cpu", weights_only=True)["optimizer_states"]
    return torch.cat([one["exp_avg"].flatten() for one in state["state"].values()])


def agreement() -> Iterator[dict[str, Any]]:
    """Most of the time goes to compiling FlexAttention, so the comparisons run side by side."""
    start = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(8, start) as pool:
        halves = CASES[:4], CASES[4:]
        paths = [pool.submit(compare_all, half, kind) for kind in ALLOWED for half in halves]
        runs = {name: pool.submit(fit, folder, "gpu", name) for name in ("auto", "ddp", "fsdp")}
        wanted = fit(folder, "cpu", "auto")
        for results in paths:
            yield from results.result()
        for name, run in runs.items():
            error = ((run.result() - wanted).norm() / wanted.norm()).item()
            right = error <= ALLOWED["float32"][1]
            yield {"path": f"mage fit, strategy {name}, float32", "gradient": error, "right": right}


@contextmanager
def measured(figures: dict[str, Any], name: str, count: Callable[[], float]) -> Iterator[None]:
    torch.cuda.synchronize()
    torch.cuda.reset_peak_memory_stats()
    start = time.perf_counter()
    yield
    torch.cuda.synchronize()
    figures[f"{name}_tokens_per_s"] = round(count() / (time.perf_counter() - start))
    figures[f"{name}_peak_gb"] = round(torch.cuda.max_memory_allocated() / 1e9, 1)


def speed(folder: str, case: Case) -> dict[str, Any]:
    """Of a second step, as the first compiles kernels and makes the optimizer's state."""
    start, figures = time.perf_counter(), dict[str, Any](path=case.name)
    try:
        policy = load(folder, case, torch.bfloat16, "cuda")
        figures["load_s"] = round(time.perf_counter() - start, 1)
        update = updater(policy)
        optimizer, turns = update.adamw(), sample(policy, 16, 512, 8, 8)
        update.update(turns, partial(loss, policy), optimizer, 1e-6)
        with measured(figures, "sampling", lambda: sum(len(turn.reply.ids) for turn in turns)):
            turns = sample(policy, 16, 512, 8, 64)
        update.update(turns, partial(loss, policy), optimizer, 0)  # its shapes may be new
        with measured(figures, "update", lambda: terms["computed_tokens"]):
            terms = update.update(turns, partial(loss, policy), optimizer, 0)
        figures["sampler_gap"] = round(terms["sampler_gap"], 4)
    except torch.OutOfMemoryError:
        figures["fits"] = False
    return figures


def speeds() -> Iterator[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        save(folder, "qwen3", QWEN3_4B, "cuda")
        for case in Case("LoRA", recomputes=True), Case("all weights", lora=False, recomputes=True):
            gc.collect()
            torch.cuda.empty_cache()
            yield speed(folder, case)


def _quiet() -> None:
    transformers.logging.disable_progress_bar()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["agreement", "speed"])
    only, start = parser.parse_args().only, time.perf_counter()
    if not torch.cuda.is_available():
        parser.error("this needs a CUDA GPU, and torch sees none")
    _quiet()
    report: dict[str, Any] = {"gpu": torch.cuda.get_device_name(), "torch": torch.__version__}
    report |= {"transformers": transformers.__version__, "agreement": [], "speed": []}
    for part, rows in (("agreement", agreement), ("speed", speeds)):
        for row in rows() if only in (None, part) else ():
            report[part].append(row)
            shown = (f"{k} {v:.3g}" if type(v) is float else f"{k} {v}" for k, v in row.items())
            print(", ".join(shown).removeprefix("path "), flush=True)
    report["seconds"] = round(time.perf_counter() - start)
    print(json.dumps(report))
    return int(not all(row["right"] for row in report["agreement"]))


if __name__ == "__main__":
    sys.exit(main())

"""The estimate of a rank's memory, beside the measured peak of two updates."""

import argparse
import json
import os
import random
import re
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import torch

from benchmarks.gpu_check import loss, updater
from mage_pl.core.settings import LoraSettings, PolicySettings, RolloutSettings
from mage_pl.core.trajectory import Reply, Turn
from mage_pl.model import hardware, loading
from mage_pl.model.footprint import Footprint
from mage_pl.model.policy import Policy


class Case(NamedTuple):
    lora: bool
    precision: str
    recomputes: bool
    tokens: int = 2048


def _source(model: str, case: Case) -> loading.Source:
    lora = LoraSettings() if case.lora else None
    return loading.find(
        PolicySettings(name=model, lora=lora, activation_checkpointing=case.recomputes)
    )


def estimate(model: str, case: Case) -> float:
    source, width = _source(model, case), getattr(torch, case.precision).itemsize
    footprint = Footprint(source.outline(), source.settings, width, reference=True)
    held = sum(footprint.held().values())
    return held + footprint.gradients() + footprint.activations(case.tokens, case.tokens)


def train(model: str, case: Case, device: str = "cpu") -> None:
    """With KL, on two micro-batches that are all reply: the case that the estimate is for."""
    dtype, draws = getattr(torch, case.precision), random.Random(0)
    policy = Policy(_source(model, case), RolloutSettings(), dtype, reference=True).to(device)
    length, words = case.tokens // 4, range(policy.base.config.vocab_size)
    replies = (tuple(draws.choices(words, k=length)) for _ in range(8))
    turns = [
        Turn(0, "act", "", Reply("", "", (n,), ids, (-1.0,) * length), advantage=1)
        for n, ids in enumerate(replies)
    ]
    update = updater(policy, case.tokens)
    optimizer = update.adamw()
    for _ in range(2):
        update.update(turns, partial(loss, policy), optimizer, 1e-6)


def measure(model: str, case: Case) -> float:
    """On a CPU, how far the process's resident memory rose."""
    if torch.cuda.is_available():
        train(model, case, "cuda")
        return torch.cuda.max_memory_allocated()
    before = _resident("VmRSS")
    train(model, case)
    return _resident("VmHWM") - before


def _resident(name: str) -> int:
    return 1024 * int(re.findall(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=PolicySettings.name)
    model = parser.parse_args().model
    precision = str(hardware.dtype(hardware.best_precision("auto"))).removeprefix("torch.")
    cases = [Case(lora, precision, again) for lora, again in product((False, True), repeat=2)]
    # Else glibc keeps freed tensors, and they would count.
    os.environ["MALLOC_MMAP_THRESHOLD_"] = str(2**16)
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        for case in cases:
            sizes = estimate(model, case), fresh.submit(measure, model, case).result()
            expected, peak = (round(size / 1e9, 2) for size in sizes)
            print(json.dumps(case._asdict() | {"estimate": expected, "peak": peak}), flush=True)


if __name__ == "__main__":
    main()

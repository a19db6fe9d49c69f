"""vLLM in a step: beside our sampler, and beside the update. benchmarks.md has the method."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean
from typing import Any

from lightning import Callback, Trainer

from benchmarks.versus_trl import GSM8K, WORKLOADS

_MARK = "timed: "
_SERVER = "--model.sampler=unstopped_server"
Figures = dict[str, float]


class Timed(Callback):
    """Prints each step's phases, and the part of its rollout that handed over the weights."""

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        sampler, self._ended = pl_module.config.sampler, time.perf_counter()
        load = sampler.load

        def timed_load(policy: Any) -> None:
            start = time.perf_counter()
            load(policy)
            self._transfer = time.perf_counter() - start

        sampler.load = timed_load

    def on_train_batch_end(self, trainer: Trainer, *args: Any) -> None:
        began, self._ended = self._ended, time.perf_counter()
        names = "time/rollout", "time/update", "rollout/staleness", "update/sampler_gap"
        figures = {name.split("/")[1]: float(trainer.callback_metrics[name]) for name in names}
        figures |= {"transfer": self._transfer, "step": self._ended - began}
        print(_MARK + json.dumps(figures), flush=True)


def steps(workload: str, count: int, *flags: str, **variables: str) -> list[Figures]:
    config = Path(__file__).parent / f"workloads/{workload}.yaml"
    command = [sys.executable, "-m", "mage_pl", "fit", f"--config={config}", *flags]
    command += ["--trainer.callbacks+=benchmarks.engine.Timed", f"--trainer.max_steps={count}"]
    with tempfile.TemporaryDirectory() as folder:
        command.append(f"--trainer.default_root_dir={folder}")
        said = subprocess.check_output(command, text=True, env=os.environ | variables)
    lines = (line.partition(_MARK)[2] for line in said.splitlines())
    return [json.loads(line) for line in lines if line]


def mean(timed: list[Figures]) -> Figures:
    return {name: float(f"{fmean(one[name] for one in timed):.3g}") for name in timed[0]}


def samplers(count: int, gsm8k: Path, flags: list[str]) -> dict[str, Figures]:
    """Each run's first step, which starts the server, is dropped."""
    arms = {
        "ours": [],
        "vllm": [_SERVER],
        "vllm, all weights": [_SERVER, "--model.policy.lora=null"],
    }
    results = {}
    for workload in WORKLOADS:
        data = [f"--data.env.path={gsm8k}"] if workload == "reasoning" else []
        for name, arm in arms.items():
            timed = mean(steps(workload, count + 1, *data, *arm, *flags)[1:])
            results[f"{workload}, {name}"] = timed
            print(workload, name, timed, file=sys.stderr, flush=True)
    return results


def staleness(count: int, flags: list[str]) -> dict[str, Any]:
    """The steps that fill the pipeline are dropped, and so are those that only drain it."""
    own = [_SERVER, f"--model.sampler.placement=[{max(os.sched_getaffinity(0))}]", *flags]
    in_turn = mean(steps("balanced", count + 1, *own, OMP_NUM_THREADS="1")[1:])
    own.append("--model.rollout.max_staleness=2")
    ahead = mean(steps("balanced", count + 5, *own, OMP_NUM_THREADS="1")[3:-2])
    return {"in turn": in_turn, "ahead": ahead, "ratio": in_turn["step"] / ahead["step"]}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other flags go to `mage fit`, as --key=value."
    )
    parser.add_argument("part", choices=["samplers", "staleness"])
    parser.add_argument("--gsm8k", type=Path, default=GSM8K, help="GSM8K's train.jsonl")
    parser.add_argument("--steps", type=int, help="timed steps of each run")
    options, flags = parser.parse_known_args()
    if options.part == "staleness":
        print(json.dumps(staleness(options.steps or 8, flags)))
    elif options.gsm8k.is_file():
        print(json.dumps(samplers(options.steps or 2, options.gsm8k, flags)))
    else:
        parser.error(f"{options.gsm8k} does not exist: give --gsm8k the path of train.jsonl")


if __name__ == "__main__":
    main()

"""Seconds a step, ours and TRL's, in alternation. The docs' benchmarks.md has the method."""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from benchmarks import worker
from benchmarks.worker import Message, Worker

GSM8K = Path(__file__).resolve().parents[2] / "shared/data/gsm8k/train.jsonl"
# For each workload: the timed steps, and the peer's best settings as `--tune` found them.
WORKLOADS: dict[str, tuple[int, Message]] = {
    "reasoning": (3, {"micro_batch": 8, "continuous": False, "autocast": False}),
    "kuhn": (2, {"micro_batch": 8, "continuous": False, "autocast": False}),
    "sokoban": (2, {"micro_batch": 2, "continuous": False, "autocast": False}),
}
_FEW_TURNS = 16
_WORKLOAD_SECONDS = 15 * 60  # with loading and the dropped steps, the three fit in an hour


@contextmanager
def fitting(name: str, gsm8k: Path, flags: Sequence[str] = ()) -> Iterator[Worker]:
    config = Path(__file__).parent / "workloads" / f"{name}.yaml"
    data = [f"--data.env.path={gsm8k}"] if name == "reasoning" else []
    with tempfile.TemporaryDirectory() as folder:
        place = f"--trainer.default_root_dir={folder}"
        with worker.started("benchmarks.ours", f"--config={config}", place, *data, *flags) as ours:
            yield ours


def rounds(most: int, seconds: float, clock: Callable[[], float] = time.monotonic) -> Iterator[int]:
    """One round, then up to `most` while another of their mean length fits in `seconds`."""
    start = clock()
    for done in range(1, most + 1):
        yield done
        if (clock() - start) * (done + 1) / done > seconds:
            return


def compare(name: str, ours: Worker, peer: Worker, steps: int | None) -> Message:
    """Each side's first step is dropped. The peer's has only a few turns, to save minutes."""
    usual, settings = WORKLOADS[name]
    rate, first = ours.step({"matmul": True})["flops_per_s"], ours.step()
    peer.step(first | settings | {"turns": first["turns"][:_FEW_TURNS]})
    own, theirs = [], []
    for _ in range(steps) if steps else rounds(usual, _WORKLOAD_SECONDS):
        own.append(ours.step())
        theirs.append(peer.step(own[-1] | settings))
        for key in ("prompt_tokens", "reply_tokens", "threads"):
            if not 0.9 * own[-1][key] <= theirs[-1][key] <= own[-1][key]:
                raise RuntimeError(f"{key}: ours is {own[-1][key]}, the peer's {theirs[-1][key]}")
    figures = {"ours": _median(own, "seconds"), "peer": _median(theirs, "seconds")}
    useful = median(step["flops"] / step["seconds"] for step in own)
    return figures | {
        "ratio": figures["peer"] / figures["ours"],
        "timed_steps": len(own),
        "ours_detail": _detail(own),
        "peer_detail": _detail(theirs) | settings,
        "asked_tokens": _median(own, "prompt_tokens") + _median(own, "reply_tokens"),
        "distinct_tokens": _median(own, "distinct_tokens"),
        "computed_tokens": _median(own, "computed_tokens"),
        "useful_gflops_per_s": useful / 1e9,
        "matmul_gflops_per_s": rate / 1e9,
        "share_of_matmul_rate": useful / rate,
        "dtype": first["dtype"],
        "threads": first["threads"],
    }


def tune(name: str, ours: Worker, peer: Worker) -> None:
    """Change one of the peer's settings at a time, on a few of a step's turns."""
    step, best = ours.step(), WORKLOADS[name][1]
    few = step | best | {"turns": step["turns"][:: len(step["turns"]) // _FEW_TURNS][:_FEW_TURNS]}
    peer.step(few | {"turns": few["turns"][: best["micro_batch"]]})

    def seconds(**change: object) -> float:
        timed = peer.step(few | change)
        print(name, change, _rounded({"seconds": timed["seconds"], **timed["phases"]}), flush=True)
        return float(timed["seconds"])

    for key in ("autocast", "continuous"):
        seconds(**{key: not best[key]})
    times = []
    for size in (1, 2, 4, 8, 16):  # past the best they only take more memory, in the end too much
        times.append(seconds(micro_batch=size))
        if times[-1] > 1.1 * min(times):
            break


def _median(steps: Sequence[Message], key: str) -> float:
    return float(median(step[key] for step in steps))


def _detail(steps: Sequence[Message]) -> Message:
    seconds, phases = [step["seconds"] for step in steps], [step["phases"] for step in steps]
    spread = {"least": min(seconds), "most": max(seconds), "peak_gb": steps[-1]["peak_gb"]}
    return spread | {phase: _median(phases, phase) for phase in phases[0]}


def _rounded(figures: Message) -> Message:
    return dict(json.loads(json.dumps(figures), parse_float=lambda text: round(float(text), 3)))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other flags go to `mage fit`, as --key=value."
    )
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--gsm8k", type=Path, default=GSM8K, help="GSM8K's train.jsonl")
    parser.add_argument("--steps", type=int, help="timed steps of each workload")
    parser.add_argument("--tune", action="store_true", help="try the peer's settings")
    options, flags = parser.parse_known_args()
    if "reasoning" in options.workloads and not options.gsm8k.is_file():
        parser.error(f"{options.gsm8k} does not exist: give --gsm8k the path of train.jsonl")
    results = {}
    for name in options.workloads:
        with fitting(name, options.gsm8k, flags) as ours, worker.started("benchmarks.peer") as peer:
            if options.tune:
                tune(name, ours, peer)
            else:
                results[name] = _rounded(compare(name, ours, peer, options.steps))
                print(name, json.dumps(results[name], indent=2), file=sys.stderr, flush=True)
    print(json.dumps(results))


if __name__ == "__main__":
    main()

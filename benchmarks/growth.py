"""How cost grows with the size of a step, with each memory's load, and with the length of a run."""

import tempfile
from statistics import median

from benchmarks import growth_of_prompts
from benchmarks.versus_trl import GSM8K, fitting

_SIZES = {
    "as it is": [],
    "10 x groups": ["--data.groups=20"],
    "10 x prompt": ["--data.env.repeats=16"],
    "10 x episodes": ["--model.rollout.episodes=30"],
}
_LONG_RUN = (10, 100)
_SNAPSHOTS = (6, 36)


def steps() -> None:
    print("| Size | Tokens a prompt | Distinct tokens | Attention pairs | Seconds | Peak GB |")
    print("|---" * 6 + "|")
    for size, flags in _SIZES.items():
        with fitting("growth", GSM8K, flags) as ours:
            _, *steps = (ours.step() for _ in range(3))
        prompt = median(step["prompt_tokens"] / len(step["turns"]) for step in steps)
        tokens, pairs, seconds = (
            median(step[key] for step in steps)
            for key in ("distinct_tokens", "attention_pairs", "seconds")
        )
        figures = f"{prompt:,.0f} | {tokens:,.0f} | {pairs:,.0f} | {seconds:.2f}"
        print(f"| {size} | {figures} | {steps[-1]['peak_gb']:.2f} |", flush=True)


def long_run() -> None:
    with fitting("tiny", GSM8K, ["--data.groups=2", "--run.checkpoint_every=50"]) as ours:
        peaks = [ours.step()["peak_gb"] for _ in range(max(_LONG_RUN))]
    print("kuhn_tiny, peak GB by step:", {n: round(peaks[n - 1], 3) for n in _LONG_RUN})


def league() -> None:
    """With a snapshot at every step."""
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    from mage_pl.cli.main import main

    small = "--data={groups: 2, group_size: 2, population: {every: 1, games: 1}}"
    quiet = "--trainer={limit_val_batches: 0, enable_checkpointing: false, enable_progress_bar: no}"
    with tempfile.TemporaryDirectory() as folder:
        run = f"--trainer.default_root_dir={folder}", f"--trainer.max_steps={max(_SNAPSHOTS)}"
        if main(["fit", "-c", "small/league", small, quiet, "--model.warm_start.steps=0", *run]):
            raise SystemExit(1)
        events = EventAccumulator(f"{folder}/tensorboard").Reload()
        firsts = [events.Scalars(tag)[0].step for tag in events.Tags()["scalars"]]
    print("A league's tags by snapshots:", {n: sum(s < n for s in firsts) for n in _SNAPSHOTS})


if __name__ == "__main__":
    steps()
    growth_of_prompts.main()
    long_run()
    league()

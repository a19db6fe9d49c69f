"""How a step's time and memory grow with its size, and memory with the length of a run."""

from statistics import median

from benchmarks.versus_trl import GSM8K, fitting

_SIZES = {
    "as it is": [],
    "10 x groups": ["--data.groups=20"],
    "10 x prompt": ["--data.env.repeats=16"],
    "10 x episodes": ["--model.rollout.episodes=30"],
}
_LONG_RUN = (50, 250, 500)


def main() -> None:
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
    with fitting("tiny", GSM8K) as ours:
        peaks = [ours.step()["peak_gb"] for _ in range(max(_LONG_RUN))]
    print("kuhn_tiny, peak GB by step:", {n: round(peaks[n - 1], 3) for n in _LONG_RUN})


if __name__ == "__main__":
    main()

"""Whether an agent adapted, in a sentence."""

from collections.abc import Mapping
from typing import Any


def judge(entry: Mapping[str, Any]) -> dict[str, Any]:
    """A panel's `adapted` and `verdict`. One episode cannot show it, and gives `None`."""
    if len(entry["episodes"]) < 2 or "no_memory" not in entry:
        return {"adapted": None, "verdict": "With one episode there is nothing to adapt to."}
    gains = {
        "the first": entry["gain_over_first"],
        "the same episode with no memory": entry["gain_over_no_memory"][-1],
    }
    short = [name for name, gain in gains.items() if gain["low"] is None or gain["low"] <= 0]
    if not short:
        first, forgetful = (f"{gain['mean']:.3g}" for gain in gains.values())
        sure = "exactly" if entry["exact"] else "each with a 95% interval above 0"
        verdict = (
            f"The agent adapted: its last episode beats the first by {first}, "
            f"and the same episode with no memory by {forgetful}, {sure}."
        )
    else:
        beats = "does not beat" if entry["exact"] else "does not clearly beat"
        verdict = f"No adaptation was shown: the last episode {beats} {' or '.join(short)}."
    return {"adapted": not short, "verdict": verdict}

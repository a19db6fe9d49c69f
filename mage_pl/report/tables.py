"""The report's tables, as plain values for the template."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from mage_pl.report.plots import colour
from mage_pl.report.runs import Arm, Entry, Figure, differing_keys, rewards

_MAX_VALUE = 80
_MAX_STRATEGY_OPPONENTS = 4
_FACTS: dict[str, tuple[str | int, ...]] = {
    "Reward, first episode": ("episodes", 0, "reward"),
    "Reward, last episode": ("episodes", -1, "reward"),
    "\u2026 with no memory": ("no_memory", -1, "reward"),
    "\u2026 with memory swapped": ("swapped", -1, "reward"),
    "\u2026 with empty notes (an earlier control)": ("blanked", -1, "reward"),
    "Gain over the first episode, paired": ("gain_over_first",),
    "Gain over no memory, paired": ("gain_over_no_memory", -1),
    "Gain over swapped, paired": ("gain_over_swapped", -1),
    "Best with no memory": ("ceilings", "no_memory"),
    "Ceiling": ("ceilings", "best"),
    "Share of headroom closed": ("headroom_closed",),
    "Exploitability, first episode": ("exploitability",),
    "Sampled exploitability": ("sampled_exploitability",),
    "Notes that are true": ("true_note_share",),
    "Gain of true notes over no memory": ("true_note_gain",),
    "Success, last episode": ("episodes", -1, "success"),
    "Success in any episode": ("episodes", -1, "pass_at_k"),
}


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[str]
    rows: dict[str, list[Any]]


def settings(arms: Sequence[Arm]) -> Table:
    """What sets the arms apart."""
    keys = differing_keys([arm.runs[0] for arm in arms])
    keys = list(dict.fromkeys(["data.env.name", "model.policy.name", "model.memory.name", *keys]))
    rows = {
        "Runs": [", ".join(run.folder.name for run in arm.runs) for arm in arms],
        "Seeds": [_each(run.tree.get("seed_everything") for run in arm.runs) for arm in arms],
        "Tested at step": [_each(run.results.get("step") for run in arm.runs) for arm in arms],
        **{key.removesuffix(".name"): [_setting(arm, key) for arm in arms] for key in keys},
    }
    return Table("", [arm.name for arm in arms], rows)


def facts(arms: Sequence[Arm], panel: str) -> Table:
    picks = dict(_FACTS)
    for entry in (entry for arm in arms for entry in arm.entries(panel)):
        for key, title in (("metrics", "{}, last episode"), ("pass_at", "pass@{} of samples")):
            for name in entry["episodes"][-1].get(key, ()):
                picks[title.format(name)] = "episodes", -1, key, name
    rows = {name: [Figure.of(a.entries(panel), *at) for a in arms] for name, at in picks.items()}
    return Table("", [arm.name for arm in arms], {k: row for k, row in rows.items() if any(row)})


def heat_map(title: str, entries: Sequence[Entry], key: str) -> Table | None:
    """Reward by opponent, or by environment, and episode."""
    if not (parts := _parts(entries, key)):
        return None
    rows = {name: [f.mean for f in rewards(part)] for name, part in parts.items()}
    columns = [f"Episode {n + 1}" for n in range(min(map(len, rows.values())))]
    rows = {name: row[: len(columns)] for name, row in rows.items()}
    forgetful = {name: rewards(part, "no_memory") for name, part in parts.items()}
    if all(forgetful.values()):
        columns.append("Last, no memory")
        rows = {name: [*row, forgetful[name][-1].mean] for name, row in rows.items()}
    return Table(title, columns, rows)


def last_validation(arm: Arm) -> list[Entry]:
    """Each run's rewards by opponent, shaped as in `test.json`."""
    entries = []
    for run in arm.runs:
        found: dict[str, dict[int, float]] = defaultdict(dict)
        for tag, curve in run.curves.items():
            if match := re.fullmatch(r"val_reward_vs_(.*)/episode_(\d+)", tag, re.S):
                found[match[1]][int(match[2])] = curve[max(curve)]
        rows = {name: [{"reward": by[n]} for n in sorted(by)] for name, by in found.items()}
        entries.append({"by_opponent": {name: {"episodes": row} for name, row in rows.items()}})
    return entries


def shade(value: float, tables: Sequence[Table]) -> str:
    """Blue for gains and orange for losses, on one scale for all these tables."""
    most = max(abs(cell) for table in tables for row in table.rows.values() for cell in row)
    return f"{colour(int(value < 0))}{round(150 * abs(value) / (most or 1)):02x}"


def strategy(title: str, entries: Sequence[Entry]) -> Table | None:
    """In each state, each action's share and colour: in the first episode, and in the last."""
    if not (entries := [e for e in entries if len(e.get("strategy") or ()) > 1]):
        return None
    columns = {"First episode": _shares(entries, 0), "Last episode": _shares(entries, -1)}
    parts = _parts(entries, "by_opponent")
    for name, part in parts.items() if 1 < len(parts) <= _MAX_STRATEGY_OPPONENTS else ():
        columns[f"\u2026 against {name}"] = _shares(part, -1)
    states = sorted({state for column in columns.values() for state in column})
    actions = sorted({a for column in columns.values() for cell in column.values() for a in cell})
    rows = {
        state: [
            [(a, share, colour(actions.index(a))) for a, share in column.get(state, {}).items()]
            for column in columns.values()
        ]
        for state in states
    }
    return Table(title, list(columns), rows)


def _shares(entries: Sequence[Entry], episode: int) -> dict[str, dict[str, float]]:
    """The mean over the runs that reached each state."""
    found = defaultdict(list)
    for entry in entries:
        for state, shares in entry["strategy"][episode].items() if entry.get("strategy") else ():
            found[state].append(shares)
    return {
        state: {a: fmean(run.get(a, 0.0) for run in runs) for a in sorted(set().union(*runs))}
        for state, runs in found.items()
    }


def _parts(entries: Sequence[Entry], key: str) -> dict[str, list[Entry]]:
    parts = defaultdict(list)
    for entry in entries:
        for name, part in entry.get(key, {}).items():
            parts[name].append(part)
    return parts


def _each(values: Any) -> str:
    return ", ".join(dict.fromkeys(str(value) for value in values if value is not None))


def _setting(arm: Arm, key: str) -> str:
    value = arm.runs[0].setting(key)
    text = value or "" if isinstance(value, str | None) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _MAX_VALUE else f"{text[:_MAX_VALUE]}\u2026"

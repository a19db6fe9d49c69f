"""Prints what a panel measured."""

from collections.abc import Mapping
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from mage_pl.files.printing import printable

_CONTROLS = {"no_memory": "No memory", "swapped": "Memory swapped"}


def print_panel(name: str, panel: Mapping[str, Any]) -> None:
    """Print one entry of `test.json`."""
    exact = panel["exact"]
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    how = "exact, so each 95% interval is a point" if exact else "with 95% intervals"
    how += "" if exact else f" over {panel['units']} independent tasks"
    console.print(f"{printable(name)}: {panel['meta_episodes']} meta-episodes, {how}")
    last = len(panel["episodes"]) - 1
    console.print(_by_episode(panel, exact))
    for key, title in (("by_opponent", "Opponent"), ("by_environment", "Environment")):
        if len(panel.get(key, ())) > 1:
            console.print(_by_name(title, panel[key], exact))
    facts = (
        {"Last episode less the first": _figure(panel["gain_over_first"], exact)} if last else {}
    )
    for control, title in _CONTROLS.items() if last else ():
        if gains := panel.get(f"gain_over_{control}"):
            facts[f"Last episode less {title.lower()}"] = _figure(gains[last], exact)
    if "true_note_share" in panel:
        facts["Notes that are true"] = _figure(panel["true_note_share"], exact)
        facts["True notes less no memory"] = _figure(panel["true_note_gain"], exact)
    for name, figure in panel["episodes"][last].get("metrics", {}).items():
        facts[f"Last episode's {printable(name)}"] = _figure(figure, exact)
    for k, figure in panel["episodes"][last].get("pass_at", {}).items():
        facts[f"Last episode, pass@{k} of samples"] = _figure(figure, exact)
    if panel.get("exploitability") is not None:
        facts["First episode's exploitability"] = f"{panel['exploitability']:.3f}"
    if panel.get("sampled_exploitability") is not None:
        facts["The same, sampled at temperature 1"] = f"{panel['sampled_exploitability']:.3f}"
    if ceilings := panel.get("ceilings"):
        closed = panel["headroom_closed"]
        facts["Best possible with no memory"] = f"{ceilings['no_memory']:.3f}"
        facts["Ceiling in the last episode"] = f"{ceilings['best']:.3f}"
        facts["Headroom closed"] = "none to close" if closed is None else f"{closed:.0%}"
    for fact, value in facts.items():
        console.print(f"{fact:<{max(map(len, facts)) + 2}}{value}")
    if panel["failed"]:
        console.print(
            f"{panel['failed']} meta-episodes crashed or hung, and count against the agent."
        )
    if last:
        console.print(panel["verdict"])
    console.print()


def _by_episode(panel: Mapping[str, Any], exact: bool) -> Table:
    controls = [control for control in _CONTROLS if control in panel]
    table = _table("Episode", "Reward", *map(_CONTROLS.__getitem__, controls), "Success", "pass@k")
    for n, row in enumerate(panel["episodes"]):
        rewards = [_figure(panel[run][n]["reward"], exact, "\n") for run in ("episodes", *controls)]
        shares = [_figure(row[key], exact, "\n") for key in ("success", "pass_at_k_interval")]
        table.add_row(str(n + 1), *rewards, *shares)
    return table


def _by_name(title: str, entries: Mapping[str, Any], exact: bool) -> Table:
    table = _table(title, "First episode", "Last episode", "No memory", "Last success")
    for name, entry in entries.items():
        first, last = entry["episodes"][0], entry["episodes"][-1]
        forgetful = entry["no_memory"][-1]["reward"] if "no_memory" in entry else None
        figures = first["reward"], last["reward"], forgetful, last["success"]
        table.add_row(printable(name), *(_figure(f, exact, "\n") if f else "" for f in figures))
    return table


def _table(*titles: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, padding=(0, 0, 0, 1))
    for title in titles:
        table.add_column(title, justify="right", overflow="fold")
    return table


def _figure(figure: Mapping[str, Any], exact: bool, gap: str = " ") -> str:
    mean, low, high = (figure[key] for key in ("mean", "low", "high"))
    interval = "[no spread]" if None in (low, high) else f"[{low:.2f}, {high:.2f}]"
    return f"{mean:.3f}" + ("" if exact else gap + interval)

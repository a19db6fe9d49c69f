"""Prints what a panel measured."""

from collections.abc import Mapping
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table


def print_panel(name: str, panel: Mapping[str, Any]) -> None:
    """Print one entry of `test.json`."""
    exact = panel["exact"]
    console = Console(markup=False, highlight=False, soft_wrap=True)
    how = "exact, so each 95% interval is a point" if exact else "with 95% intervals"
    console.print(f"{name}: {panel['meta_episodes']} meta-episodes, {how}")
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for title in ("Episode", "Reward", "Memory blanked", "Success", "pass@k"):
        table.add_column(title, justify="right")
    for n, (row, blanked) in enumerate(zip(panel["episodes"], panel["no_memory"], strict=True), 1):
        rewards = _figure(row["reward"], exact), _figure(blanked["reward"], exact)
        table.add_row(str(n), *rewards, f"{row['success']['mean']:.3f}", f"{row['pass_at_k']:.3f}")
    console.print(table)
    if ceilings := panel.get("ceilings"):
        closed = panel["headroom_closed"]
        console.print(f"Best possible with no memory  {ceilings['no_memory']:.3f}")
        console.print(f"Ceiling in the last episode   {ceilings['best']:.3f}")
        share = "none to close" if closed is None else f"{closed:.0%}"
        console.print(f"Headroom closed               {share}")
    if panel["failed"]:
        console.print(f"{panel['failed']} meta-episodes crashed or hung, and were left out.")


def _figure(figure: Mapping[str, float], exact: bool) -> str:
    interval = "" if exact else f" [{figure['low']:.2f}, {figure['high']:.2f}]"
    return f"{figure['mean']:.3f}{interval}"

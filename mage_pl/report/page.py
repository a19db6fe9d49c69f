"""`mage report`: one page that needs no network, or its main plot alone."""

import base64
import hashlib
from collections.abc import Sequence
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from mage_pl.core.errors import ConfigError
from mage_pl.files.atomic import replacing
from mage_pl.files.printing import printable
from mage_pl.report import findings, plots, tables, transcripts
from mage_pl.report.runs import Arm, panel_names, read_arms


def write(folders: Sequence[Path], output: Path) -> None:
    form = output.suffix.lower().removeprefix(".")
    if form not in ("html", "htm", "svg", "png") or output.is_dir():
        raise ConfigError(f"the output must be a file that ends in .html, .svg or .png: {output}")
    arms = read_arms(folders)
    if form.startswith("htm"):
        content = printable(_page(arms)).encode()
    elif panels := panel_names(arms):
        content = plots.render(partial(plots.by_episode, arms, panels[0]), form)
    else:
        raise ConfigError("the plot needs a test.json, and no run has one: run `mage test` first")
    with replacing(output) as file:
        file.write(content)


def _page(arms: Sequence[Arm]) -> str:
    style, script, template = (
        (files("mage_pl.report") / f"page.{suffix}").read_text(encoding="utf-8")
        for suffix in ("css", "js", "html")
    )
    panels = [_panel(arms, name) for name in panel_names(arms)]
    validated = [tables.heat_map(a.name, tables.last_validation(a), "by_opponent") for a in arms]
    curved = plots.has_curves(arms, "val_reward/last_episode", "reward/episode_1")
    vital = plots.has_curves(arms, *plots.HEALTH.values())
    jinja = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return jinja.from_string(template).render(
        style=Markup(style),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        arms=arms,
        settings=tables.settings(arms),
        untested=[a.label(run) for a in arms for run in a.runs if not run.results["panels"]],
        panels=panels,
        learning=Markup(plots.inline(partial(plots.learning, arms))) if curved else None,
        health=Markup(plots.inline(partial(plots.health, arms))) if vital else None,
        validated=[] if any(p["opponents"] for p in panels) else list(filter(None, validated)),
        sources=transcripts.sources(arms),
        shade=tables.shade,
    )


def _panel(arms: Sequence[Arm], name: str) -> dict[str, Any]:
    tested = [arm for arm in arms if arm.entries(name)]
    entries = [entry for arm in tested for entry in arm.entries(name)]

    def for_each_arm(table: Any, *args: str) -> list[tables.Table]:
        return list(filter(None, (table(arm.name, arm.entries(name), *args) for arm in tested)))

    return {
        "name": name,
        "exact": all(entry.get("exact") for entry in entries),
        "failed": sum(entry.get("failed", 0) for entry in entries),
        "seeds": len(entries) > len(tested),
        "plot": Markup(plots.inline(partial(plots.by_episode, tested, name))),
        "verdicts": {arm.name: findings.verdict(arm, name) for arm in tested},
        "differences": findings.differences(tested, name),
        "facts": tables.facts(tested, name),
        "opponents": for_each_arm(tables.heat_map, "by_opponent"),
        "environments": for_each_arm(tables.heat_map, "by_environment"),
        "strategies": for_each_arm(tables.strategy),
    }

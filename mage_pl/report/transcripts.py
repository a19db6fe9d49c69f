"""A bounded sample of transcripts for the page's browser, from `test.json` and from rollouts."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from mage_pl.core.errors import ConfigError
from mage_pl.files import migrations
from mage_pl.files.printing import printable
from mage_pl.report.runs import Arm, Run, reading

MAX_CHARACTERS = 3_000_000  # of all sources together; each still shows one meta-episode
_META_EPISODES = 24
_BLOCKS = 60  # of an episode
_TEXT = 4000
_Shown = dict[str, Any]


def sources(arms: Sequence[Arm]) -> list[_Shown]:
    """Each has a title and meta-episodes, whose episodes hold labelled blocks of text."""
    found = [source for arm in arms for run in arm.runs for source in _of_run(arm, run)]
    budget = MAX_CHARACTERS // max(len(found), 1)
    return [{"title": title, "metas": list(_within(budget, metas))} for title, metas in found]


def _of_run(arm: Arm, run: Run) -> Iterator[tuple[str, list[_Shown]]]:
    name = arm.label(run)
    with reading(run.folder / "test.json"):
        for panel, entry in run.results["panels"].items():
            if metas := entry.get("transcripts"):
                yield f"{name}: test, {panel}", [_tested(meta) for meta in metas[:_META_EPISODES]]
    if run.rollouts:
        with reading(run.rollouts):
            if lines := _sample(run.rollouts):
                yield f"{name}: training, step {lines[0]['step']}", list(map(_trained, lines))


def _sample(path: Path) -> list[Any]:
    with path.open("rb") as file:
        stride = max(sum(1 for _ in file) // _META_EPISODES, 1)
        file.seek(0)
        picked = islice(enumerate(file, 1), 0, stride * _META_EPISODES, stride)
        lines = [_line(path, number, line) for number, line in picked if line.strip()]
    return [migrations.migrated("rollouts", line, path) for line in lines]


def _line(path: Path, number: int, line: bytes) -> Any:
    try:
        return json.loads(line)
    except json.JSONDecodeError as error:
        raise ConfigError(f"{path} is damaged, on line {number}: {error.msg}") from error


def _tested(meta: Any) -> _Shown:
    episodes = []
    for episode in meta["episodes"]:
        blocks = [_block("seen", "What it saw and did", episode["transcript"])]
        if episode.get("reflection"):
            blocks.append(_block("reflect", "Reflection", episode["reflection"]))
        episodes.append(_episode(episode["reward"], episode["success"], blocks))
    return {"opponent": meta["opponent"], "seat": meta.get("seat"), "episodes": episodes}


def _trained(line: Any) -> _Shown:
    """A reflection is shown under the episode that it looks back on."""
    turns: dict[int, list[Any]] = {}
    for turn in line["turns"]:
        turns.setdefault(turn["episode"] - (turn["kind"] == "reflect"), []).append(turn)
    successes = dict(enumerate(line.get("successes", ())))
    episodes = [
        _episode(
            sum(t["reward"] for t in own), successes.get(n), [b for t in own for b in _turn(t)]
        )
        for n, own in turns.items()
    ]
    return {"opponent": line["opponent"], "seat": line.get("seat"), "episodes": episodes}


def _turn(turn: Any) -> list[_Shown]:
    kind = "Reflection" if turn["kind"] == "reflect" else "Reply"
    flaws = "".join(f", {flaw}" for flaw in ("invalid", "cut") if turn.get(flaw))
    label = f"{kind}: advantage {turn['advantage']:+.2f}{flaws}"
    state = turn["anchor"].partition("\n")[0][:40] if turn["kind"] == "act" else ""
    return [
        _block("prompt", f"Prompt: {state}" if state else "Prompt", turn["prompt"]),
        _block("reflect" if turn["kind"] == "reflect" else "act", label, turn["response"]),
    ]


def _episode(reward: float, success: bool | None, blocks: list[_Shown]) -> _Shown:
    if len(blocks) > _BLOCKS:
        blocks = [*blocks[:_BLOCKS], _block("seen", "Later turns are left out", "")]
    return {"reward": f"{reward:+.4g}", "success": bool(success), "blocks": blocks}


def _block(kind: str, label: str, text: str) -> _Shown:
    if len(text) > _TEXT:
        gap = f"\n[{len(text) - _TEXT:,} characters left out]\n"
        text = text[: _TEXT // 2] + gap + text[-_TEXT // 2 :]
    return {"kind": kind, "label": printable(label), "text": printable(text)}


def _within(budget: int, metas: Iterable[_Shown]) -> Iterator[_Shown]:
    for number, meta in enumerate(metas):
        budget -= len(json.dumps(meta))
        if number and budget < 0:
            return
        yield meta

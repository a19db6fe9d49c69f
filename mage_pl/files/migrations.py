"""Brings what a release stored up to date. No other code knows an old name or format.

Every reader calls `migrated` first.
"""

from collections.abc import Callable
from typing import Any, Literal

from mage_pl.core.errors import ConfigError
from mage_pl.core.plugins import snake_case

Format = Literal["config", "checkpoint", "rollouts", "results", "agent"]
Record = dict[str, Any]
VERSIONS: dict[Format, int] = {
    "config": 1,
    "checkpoint": 2,
    "rollouts": 1,
    "results": 1,
    "agent": 1,
}

CLASS_PATHS = {
    "mage_pl.training.checkpoint.AtomicCheckpointIO": (
        "mage_pl.runs.checkpoint_io.AtomicCheckpointIO"
    ),
    "mage_pl.training.run_folder.RunFolder": "mage_pl.RunFolder",
}
# The built-in plugins whose registered names are not their classes' in snake case.
PLUGIN_CLASSES = {"GiGPO": "gigpo", "QuestA": "questa"}


def migrated(format: Format, record: Record, origin: object) -> Record:
    """`record` in today's version of its format. For a checkpoint it is our section."""
    newest = VERSIONS[format]
    version: Any = record.get("version", 1 if format == "config" else None)
    if version not in range(1, newest + 1):
        raise ConfigError(
            f"{origin} has {format} version {version!r}, and this mage-pl reads up to version "
            f"{newest}; a newer file needs a newer mage-pl"
        )
    for kind, first, last, change in _CHANGES:
        if kind == format and first <= version <= last:
            record = change(record)
    return record | {"version": newest} if "version" in record else record


def _moved_classes(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _moved_classes(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_moved_classes(item) for item in value]
    return CLASS_PATHS.get(value, value) if isinstance(value, str) else value


def _config(tree: Record) -> Record:
    return tree | {"trainer": _moved_classes(tree["trainer"])} if "trainer" in tree else tree


def _estimated_forfeits(tree: Record) -> Record:
    """A Gymnasium game once paid 0 for stalling by default, and every run stored that 0.

    Such a run's config is complete, and yet has no `adapter`, which came with the new default.
    """

    def changed(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(changed, value))
        if not isinstance(value, dict):
            return value
        stale = value.get("name") == "gymnasium" and value.get("forfeit") == 0
        return {k: None if stale and k == "forfeit" else changed(v) for k, v in value.items()}

    policy = model.get("policy") if isinstance(model := tree.get("model"), dict) else None
    is_old = isinstance(policy, dict) and "trust_remote_code" in policy and "adapter" not in policy
    return changed(tree) if is_old and "run" in tree else tree


def _names_for_classes(section: Record) -> Record:
    """Version 1 named a plugin with state by its class, and at first not at all."""
    tree = section.get("config") or {}
    chosen = {**tree.get("data", {}), **tree.get("model", {})}
    names = {
        kind: PLUGIN_CLASSES.get(cls) or snake_case(cls)
        for kind, cls in section.get("plugin_names", {}).items()
    }
    names |= {kind: chosen[kind]["name"] for kind in section["plugins"] if chosen.get(kind)}
    return section | {"plugin_names": names}


def _config_within(section: Record) -> Record:
    tree = section.get("config")
    return section | {"config": tree and migrated("config", tree, "the checkpoint's config")}


def _blanked_control(results: Record) -> Record:
    """`no_memory` once showed the agent a list of empty notes, which is another control."""
    names = {"no_memory": "blanked", "gain_over_no_memory": "gain_over_blanked"}

    def renamed(entry: Record) -> Record:
        splits = entry.keys() & {"by_opponent", "by_environment"}
        entry = entry | {key: {n: renamed(e) for n, e in entry[key].items()} for key in splits}
        return {names.get(key, key): value for key, value in entry.items()}

    panels = {n: p if "no_memory_prompt" in p else renamed(p) for n, p in results["panels"].items()}
    return results | {"panels": panels}


# By format, and the first and last version that need the change. They apply in this order.
_CHANGES: list[tuple[Format, int, int, Callable[[Record], Record]]] = [
    ("config", 1, 1, _config),
    ("config", 1, 1, _estimated_forfeits),
    ("results", 1, 1, _blanked_control),
    ("checkpoint", 1, 1, _names_for_classes),
    ("checkpoint", 1, VERSIONS["checkpoint"], _config_within),
]

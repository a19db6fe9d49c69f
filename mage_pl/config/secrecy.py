"""Keeps what came from `${oc.env:...}` out of stored files, and a stored config from doing harm."""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from mage_pl.config import registry, schema
from mage_pl.config.interpolation import literal
from mage_pl.config.trees import Key, Tree, dotted, leaves, rewritten
from mage_pl.core.environment import Environment
from mage_pl.core.errors import ConfigError
from mage_pl.core.plugins import KINDS
from mage_pl.core.sampler import Sampler
from mage_pl.files.documents import outwards

WITHHELD = "<withheld from the checkpoint>"
Secrets = Mapping[Key, tuple[str, Any]]  # for each key, its interpolation and what that gave
_IN_PLUGINS = {*(kind.key for kind in KINDS.values() if kind.key), "data.panels"}
_TRAINER_KEYS = ("max_steps", "val_check_interval", "precision")


def as_typed(tree: Tree, secrets: Secrets) -> Tree:
    """For `config.yaml`: escaped, but with each secret's interpolation in its place."""
    found = _found(tree, secrets)
    return dict(rewritten(literal(tree), lambda key, value: found.get(key, value)))


def withheld(tree: Tree, secrets: Secrets) -> Tree:
    """For a checkpoint."""
    found = _found(tree, secrets)
    return dict(rewritten(tree, lambda key, value: WITHHELD if key in found else value))


def require_whole(tree: Tree) -> None:
    for key, value in leaves(tree):
        if value == WITHHELD:
            raise ConfigError(
                f"the checkpoint does not hold {dotted(key)}, which may be a secret, a server or a "
                "command: give it again, or add --config with the run's config.yaml"
            )


def harmless(stored: Tree) -> Tree:
    """A checkpoint's config as a layer that runs no code, reads no variable and calls no server."""
    try:
        plain = schema.to_plain(stored)  # whatever containers it came in
        kept = {
            key: plain[key] for key in ("seed_everything", "data", "model", "run") if key in plain
        }
        kept["trainer"] = {k: v for k, v in plain.get("trainer", {}).items() if k in _TRAINER_KEYS}
        kept["model"]["policy"]["trust_remote_code"], kept["model"]["sampler"] = False, "local"
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise ConfigError(f"the checkpoint's config is damaged: {error!r:.200}") from error
    safe, outward = rewritten(kept, _without_servers), _reaching_out(kept)

    def withhold(key: Key, value: Any) -> Any:
        return WITHHELD if value and key[:1] == ("data",) and key[-1] in outward else value

    return dict(literal(rewritten(safe, withhold)))


def _reaching_out(tree: Tree) -> set[str]:
    """The fields by which the environments that it may name would call a server or a command."""
    texts = {value.lower() for _, value in leaves(tree.get("data")) if isinstance(value, str)}
    fields: set[str] = set()
    for name in texts.intersection(registry.names(Environment)):
        with suppress(ConfigError):  # it is reported if it is used
            fields.update(getattr(registry.load(Environment, name), "reaches_out", ()))
    return fields


def _without_servers(key: Key, value: Any) -> Any:
    """Whatever can be read as a sampler is one: opponents have them, and so may any plugin."""
    fields = dict(value) if isinstance(value, dict) else {}
    name = str(fields.pop("name", value if key[-1:] == ("sampler",) else "")).lower()
    if name == "local" or name not in registry.names(Sampler):
        return value
    known = inspect.signature(registry.load(Sampler, name)).parameters
    return "local" if fields.keys() <= known.keys() else value


def _found(tree: Tree, secrets: Secrets) -> dict[Key, str]:
    """Outside plugins, numbers and what names the weights are kept: the run needs them."""
    found: dict[Key, str] = {}
    texts = {value: typed for typed, value in secrets.values() if isinstance(value, str)}

    def note(key: Key, value: Any) -> Any:
        if key[:1] == ("trainer",):  # Lightning has laid its keys out anew
            if isinstance(value, str) and value in texts:
                found[key] = texts[value]
        elif key in secrets and (key[:2] != ("model", "policy") or "chat_options" in key):
            in_plugin = not _IN_PLUGINS.isdisjoint(outwards(dotted(key)))
            if in_plugin or any(isinstance(item, str) for _, item in leaves(value)):
                found[key] = secrets[key][0]
        return value

    rewritten(tree, note)
    return found

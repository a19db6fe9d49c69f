"""Whether two configs describe the same run."""

from collections.abc import Iterator, Sequence
from typing import Any

from mage_pl.files.documents import join, outwards

# These say where a run computes and what it keeps, not what it learns.
_INCIDENTAL = {
    *(f"trainer.{key}" for key in ("accelerator", "devices", "num_nodes", "strategy", "logger")),
    *(f"trainer.{key}" for key in ("default_root_dir", "enable_progress_bar", "max_time")),
    "trainer.profiler",
    "model.optimizer.micro_batch_tokens",
    "model.optimizer.reuse_gb",
    "model.policy.activation_checkpointing",
    *(f"model.sampler.{key}" for key in ("concurrency", "timeout", "retries", "adapter_dir")),
    *(f"model.sampler.{key}" for key in ("placement", "devices_per_server", "memory_share")),
    *(f"model.sampler.{key}" for key in ("url", "transfer", "tolerance", "python", "flags")),
    "data.panels",
    "plugins",
    "run",
}


def differences(
    old: Any, new: Any, key: str = "", *, apart_from: Sequence[str] = ()
) -> Iterator[tuple[str, Any, Any]]:
    """Each dotted key that matters and at which two trees differ, with both values.

    Only the fields that two plugins share count: the others are newer, or another plugin's.
    """
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for number, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{key}[{number}]", apart_from=apart_from)
    elif isinstance(old, dict) and isinstance(new, dict):
        plugins = "name" in old and "name" in new
        for name in [name for name in old if name in new] if plugins else {**old, **new}:
            yield from differences(
                old.get(name), new.get(name), join(key, name), apart_from=apart_from
            )
    elif old != new and _INCIDENTAL.union(apart_from).isdisjoint(outwards(key)):
        yield from [] if key.endswith("sampler.url") else [(key, old, new)]  # a server may move

"""The checks of `mage check`, for a plugin's own tests. This module is public."""

from os import PathLike
from typing import Any

from mage_pl.authoring import checking
from mage_pl.config import registry

__all__ = ["check_plugin"]


def check_plugin(
    plugin: Any, *flags: str | float | PathLike[str], kind: type | None = None
) -> None:
    """Raise `AssertionError`, saying what is wrong and how to mend it, if any check fails.

    Args:
        plugin: A registered name, or an instance.
        flags: As for `mage check`, such as `"--config", "my_game.yaml"`.
        kind: Such as `Normalizer`, where several kinds have the name.
    """
    __tracebackhide__ = True
    args = [str(flag) for flag in flags]
    with registry.temporary_files():
        failures = [
            str(result)
            for checked in checking.kinds(plugin, args, kind)
            for result in checking.results(checked, plugin, args)
            if result.status == "FAIL"
        ]
    if failures:
        name = plugin if isinstance(plugin, str) else type(plugin).__name__
        raise AssertionError("\n".join([f"{name} breaks its contract:", *failures]))

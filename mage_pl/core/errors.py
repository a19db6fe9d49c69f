"""The errors that the command line prints as one message, without a traceback."""

import difflib
import importlib
import math
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any


class ConfigError(ValueError):
    """A user's mistake. The command exits with status 2."""


class SettingError(ConfigError):
    """A mistake at a config's `key`, by which its file and line are found."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(key, message)
        self.key, self.message = key, message

    def __str__(self) -> str:
        return self.message


class RunError(RuntimeError):
    """A run that cannot go on. The command exits with status 1."""


class SamplerLost(RunError):
    """A sampler's server has died, and its next `load` will start another."""


class Interrupted(BaseException):
    """A signal ends play that takes too long. No plugin's `except Exception` can swallow it."""


@contextmanager
def answering_for(who: str) -> Iterator[None]:
    """Turn what a plugin raises, or makes us raise with a wrong value, into a message."""
    try:
        yield
    except (ConfigError, RunError):
        raise
    except (Exception, SystemExit) as error:
        raise RunError(f"{who} failed with {cause(error)}; `mage check` may say more") from error


def cause(error: BaseException) -> str:
    """The error, and the line that raised it."""
    frames = traceback.extract_tb(error.__traceback__)
    where = f" ({frames[-1].filename}:{frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {str(error)[:500]}{where}"


def unknown(what: str, name: str, known: Iterable[str]) -> ConfigError:
    """The error for a name that does not exist, with the nearest one that does."""
    names = sorted(known)
    if near := difflib.get_close_matches(name.lower(), names, n=1):
        return ConfigError(f"unknown {what} '{name}'; did you mean '{near[0]}'?")
    return ConfigError(f"unknown {what} '{name}'; choose from: {', '.join(names) or '(none)'}")


def import_extra(module: str, extra: str) -> Any:
    """A module that one of our extras installs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ConfigError(
            f"this needs the `{extra}` extra ({error}); "
            f"in a clone of mage-pl, run: pip install '.[{extra}]'"
        ) from error


def require_range(owner: object, *fields: str, low: float = 0, high: float = math.inf) -> None:
    """Refuse a field that is outside [low, high] or not finite. `None` passes."""
    for field in fields:
        value = getattr(owner, field)
        if value is not None and not (math.isfinite(value) and low <= value <= high):
            bounds = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:,.12g}"
            fault = "must not be negative" if value < 0 == low else f"must be {bounds}"
            raise ConfigError(f"{field} {fault}, got {value}")


def require_positive(owner: object, *fields: str) -> None:
    """Refuse a field that is not a finite number above 0. `None` passes."""
    for field in fields:
        value = getattr(owner, field)
        if value is not None and not 0 < value < math.inf:
            raise ConfigError(f"{field} must be above 0, got {value}")

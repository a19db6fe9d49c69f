"""What was released keeps working. `surface.txt` lists it: add lines, and never remove one.

`python tests/test_surface.py` adds what is new.
"""

import dataclasses
import inspect
import io
import re
import typing
from contextlib import redirect_stdout, suppress
from pathlib import Path

import mage_pl
import mage_pl.testing
from mage_pl import cli, config, registry
from mage_plugins.envs.gym import Gymnasium

LISTED = Path(__file__).with_name("surface.txt")
SECTIONS = {"data": mage_pl.MageData, "model": mage_pl.MageModule, "run": mage_pl.RunFolder}


def arguments(function):
    with suppress(ValueError):  # a built-in has no signature
        yield from (name for name in inspect.signature(function).parameters if name != "self")


def python(path, thing):
    yield path
    if inspect.isclass(thing) or inspect.isfunction(thing):
        yield from (f"{path}({name})" for name in arguments(thing))
    ours = [c for c in getattr(thing, "__mro__", ()) if c.__module__.startswith("mage_p")]
    for name in {name for cls in ours for name in vars(cls) if not name.startswith("_")}:
        member = inspect.getattr_static(thing, name)
        if thing not in SECTIONS.values():  # their methods are Lightning's hooks
            yield from python(f"{path}.{name}", member if inspect.isfunction(member) else None)


def keys(path, hint):
    for inner in typing.get_args(hint):
        yield from keys(path, inner)
    if hint in SECTIONS.values() or dataclasses.is_dataclass(hint):
        hints = typing.get_type_hints(hint if dataclasses.is_dataclass(hint) else hint.__init__)
        for name in arguments(hint):
            yield f"{path}.{name}"
            yield from keys(f"{path}.{name}", hints[name])
    elif typing.get_origin(hint) is typing.Literal:
        yield from (f"{path}={value}" for value in typing.get_args(hint))


def helped(*args):
    with redirect_stdout(io.StringIO()) as out, suppress(SystemExit):
        cli.main([*args, "--help"])
    return out.getvalue()


def surface():
    for module in (mage_pl, mage_pl.testing):
        for name in module.__all__:
            yield from python(f"{module.__name__}.{name}", getattr(module, name))
    yield from python("mage_plugins.envs.gym.Gymnasium", Gymnasium)
    for section, cls in SECTIONS.items():
        yield from keys(f"key {section}", cls)
    for kind, group in registry.KINDS.items():
        for name in registry.names(kind):
            yield f"plugin {group} {name}"
            yield from keys(f"plugin {group} {name}", registry.load(kind, name))
    yield from (f"config {name}" for name in config.shipped())
    for command in ["", *re.findall(r"^    (\w+)", helped(), re.M)]:
        flags = re.findall(r"(?<![\w.-])(--?[a-z_]+)(?![\w.])", helped(*filter(None, [command])))
        yield from (f"command mage {command} {flag}".replace("  ", " ") for flag in flags)


def test_nothing_that_was_released_has_gone_and_all_that_is_public_is_listed():
    listed, found = set(LISTED.read_text().splitlines()), set(surface())
    assert sorted(listed - found) == []
    assert sorted(found - listed) == []


if __name__ == "__main__":
    LISTED.write_text("\n".join(sorted({*LISTED.read_text().splitlines(), *surface()})) + "\n")

"""The `mage` command. Each command imports what it needs, so only those with a model load torch."""

import argparse
import gc
import inspect
import io
import json
import logging
import signal
import sys
import traceback
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mage_pl.config import registry
from mage_pl.core.errors import ConfigError, RunError, cause, unknown
from mage_pl.files.printing import printable
from mage_pl.files.text import user_path

_Command = Callable[..., None]
_Argument = tuple[tuple[str, ...], dict[str, Any]]
_COMMANDS: dict[str, tuple[_Command, Sequence[_Argument]]] = {}
_LIGHTNING_COMMANDS = {
    "fit": "Train, or resume the run in the folder.",
    "validate": "Play the validation panel.",
    "test": "Play the test panels, with memory and under the controls, and write test.json.",
    "play": "Play against a checkpoint, or the shipped agent, and read its reflections.",
}
_MAY_EXIT = {"mage_pl", "argparse", "jsonargparse", "lightning"}
_FLAGS_OF_FIT = (
    "It takes the flags of `mage fit`: --config NAME_OR_FILE, --plugin FILE.py, "
    "--seed_everything N, and settings such as --data.env.path PATH."
)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    args = list(sys.argv[1:] if argv is None else argv)
    gc.set_threshold(50_000)  # imports and rollouts make many objects that live long
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a model's characters
        sys.stdout.reconfigure(errors="backslashreplace")
    if logging.lastResort:
        logging.lastResort.setFormatter(_Printable())
    try:
        with registry.temporary_files():
            if args and args[0] in _LIGHTNING_COMMANDS:
                from mage_pl.cli.lightning_cli import run

                run(args)
            else:
                options = _parse(args)
                options.pop("run")(**options)
    except (ConfigError, RunError) as error:
        print(f"mage: error: {printable(str(error))}", file=sys.stderr)
        return 2 if isinstance(error, ConfigError) else 1
    except KeyboardInterrupt:
        print("mage: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
    except SystemExit as stop:
        *_, (frame, _) = traceback.walk_tb(stop.__traceback__)
        if frame.f_globals["__name__"].partition(".")[0] in _MAY_EXIT:
            raise
        print(f"mage: error: a plugin left with {printable(cause(stop))}", file=sys.stderr)
        return 1
    return 0


class _Printable(logging.Formatter):
    """Warnings quote environments and models."""

    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def _parse(args: list[str]) -> dict[str, Any]:
    """A command that has the parameter `flags` gets those of `fit` there."""
    parser = argparse.ArgumentParser(
        prog="mage", description="Teach a language model to learn from experience."
    )
    parser.add_argument("--version", action="version", version=f"mage-pl {version('mage-pl')}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in _LIGHTNING_COMMANDS.items():
        commands.add_parser(name, help=summary)
    for name, (run, arguments) in _COMMANDS.items():
        command = commands.add_parser(name, help=run.__doc__, allow_abbrev=False)
        command.description = run.__doc__
        command.set_defaults(run=run)
        for names, options in arguments:
            command.add_argument(*names, **options)
        if args[:1] == [name] and "flags" in inspect.signature(run).parameters:
            command.epilog, (args, flags) = _FLAGS_OF_FIT, _part_flags(args)
            command.set_defaults(flags=flags)
    if args and not args[0].startswith("-") and args[0] not in commands.choices:
        raise unknown("command", args[0], commands.choices)
    return vars(parser.parse_args(args))


def _part_flags(args: list[str]) -> tuple[list[str], list[str]]:
    """A command's own arguments, and the flags of `fit`, each with its value."""
    own: list[str] = []
    flags: list[str] = []
    words = iter(args)
    for word in words:
        if not word.startswith("-") or word.partition("=")[0] in ("-h", "--help", "--kind"):
            own.append(word)
        elif word == "--print_config":
            raise ConfigError("--print_config belongs to `mage fit`")
        else:
            flags += [word] if "=" in word else [word, next(words, "--")]
    return own, flags


def _command(*arguments: _Argument) -> Callable[[_Command], None]:
    """Makes the function `_name` the command `name`. Its docstring is the help."""
    return lambda run: _COMMANDS.update({run.__name__[1:]: (run, arguments)})


def _arg(names: str, metavar: str | None, help: str, **options: Any) -> _Argument:
    """With no `metavar`, it is a switch."""
    form = {"metavar": metavar} if metavar else {"action": "store_true"}
    return tuple(names.split()), {"help": help, **form, **options}


def _path(text: str) -> Path:
    return user_path(text).absolute()


@_command()
def _try(flags: list[str]) -> None:
    """Take the agent's seat for one episode, and type one action a line."""
    from mage_pl.cli import try_environment

    try_environment.run(flags)


@_command(
    _arg("file", "FILE.yaml", "its `seeds` and `arms`", type=_path),
    _arg("--root", "DIR", "for the runs (default checkpoints/FILE)", type=_path),
    _arg("--workers", "N", "runs at a time (default 1)", type=int, default=1),
)
def _sweep(file: Path, root: Path | None, workers: int) -> None:
    """Train and test each arm with each seed, or go on doing so, and compare them."""
    from mage_pl.cli import sweep

    sweep.command(file, root, workers)


@_command(
    _arg("runs", "RUN", "a run's folder, or a folder of runs", type=_path, nargs="+"),
    _arg("-o --output", "FILE", ".html, or .svg or .png for the main plot", default="report.html"),
)
def _report(runs: list[Path], output: str) -> None:
    """Write one offline page that compares runs."""
    from mage_pl.report.page import write

    write(runs, _path(output))
    print(f"Wrote {_path(output)}")


@_command(
    _arg("pool", "POOL", "opponents, in YAML or JSON", type=_path),
    _arg("--episodes", "N", "hands (default 3)", type=int, default=3),
    _arg("--seat", "S", "0 (default) is first, and 1 second", type=int, default=0, choices=(0, 1)),
    _arg("--json", None, "print one JSON object", dest="as_json"),
)
def _ceiling(pool: Path, episodes: int, seat: int, as_json: bool) -> None:
    """Compute the exact values of Kuhn poker against a pool."""
    from mage_pl.cli import ceiling

    values = ceiling.solve(pool, episodes, seat)
    print(json.dumps(values) if as_json else ceiling.table(values))


@_command(
    _arg("checkpoint", "CKPT", "a checkpoint, or a run's folder", type=_path),
    _arg("folder", "DIR", "a new folder", type=_path),
    _arg("--merge", None, "merge the adapter into its base"),
    _arg("--slim", None, "write one small checkpoint, to play or test, as DIR"),
    _arg("--trust_remote_code", None, "run the model's own code"),
)
def _export(checkpoint: Path, folder: Path, slim: bool, **options: bool) -> None:
    """Write a checkpoint as an adapter or a model."""
    if slim and options["merge"]:
        raise ConfigError("--slim is not allowed with --merge")
    from mage_pl.runs import export

    what = export.slim(checkpoint, folder) if slim else export.export(checkpoint, folder, **options)
    print(f"Wrote {what} to {folder}")


@_command(
    _arg("name", "NAME", "the plugin to show", nargs="?"),
    _arg("--plugin", "FILE.py", "add a file's plugins", action="append", default=[]),
)
def _plugins(name: str | None, plugin: list[str]) -> None:
    """List every registered plugin, or show the fields of one."""
    from mage_pl.authoring import describe

    for path in plugin:
        registry.add_file(path)
    print(describe.one(name) if name else describe.every())


@_command(
    _arg("kind", "KIND", "such as environment or normalizer"),
    _arg("name", "NAME", "of the plugin, and of its new folder"),
)
def _new(kind: str, name: str) -> None:
    """Write a package with a working plugin, a config and a test."""
    from mage_pl.authoring import scaffold

    print(scaffold.write(registry.kind_named(kind), name))


@_command(_arg("name", "NAME", "the plugin"), _arg("--kind", "KIND", "where several have the name"))
def _check(name: str, kind: str | None, flags: list[str]) -> None:
    """Run the contract checks on a plugin."""
    from mage_pl.authoring import checking

    checking.command(name, flags, registry.kind_named(kind) if kind else None)

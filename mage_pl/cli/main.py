"""The `mage` command. Each command imports what it needs, so only those with a model load torch."""

import argparse
import io
import json
import sys
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path

from mage_pl.config import registry
from mage_pl.core.errors import ConfigError, RunError, unknown
from mage_pl.files.text import user_path

_LIGHTNING_COMMANDS = {
    "fit": "Train, or resume the run in the folder.",
    "validate": "Play the validation panel.",
    "test": "Play the test panels, with memory and under the controls, and write test.json.",
    "play": "Play against a checkpoint, or the shipped agent, and read its reflections.",
}
_FLAGS_OF_FIT = (
    "It takes the flags of `mage fit`: --config NAME_OR_FILE, --plugin FILE.py, "
    "--seed_everything N, and settings such as --data.env.path PATH."
)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    args = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a model's characters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with registry.temporary_files():
            if args and args[0] in _LIGHTNING_COMMANDS:
                from mage_pl.cli.lightning_cli import run

                run(args)
            else:
                options = _parse(args)
                options.run(options)
    except (ConfigError, RunError) as error:
        from mage_pl.files.printing import printable

        print(f"mage: error: {printable(str(error))}", file=sys.stderr)
        return 2 if isinstance(error, ConfigError) else 1
    return 0


def _parse(args: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="mage", description="Teach a language model to learn from experience."
    )
    parser.add_argument("--version", action="version", version=f"mage-pl {version('mage-pl')}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in _LIGHTNING_COMMANDS.items():
        commands.add_parser(name, help=summary)

    def add(name: str, run: Callable[[argparse.Namespace], None]) -> argparse.ArgumentParser:
        command = commands.add_parser(
            name, help=run.__doc__, description=run.__doc__, allow_abbrev=False
        )
        command.set_defaults(run=run)
        return command

    add("try", _try).epilog = f"Type one action a line. {_FLAGS_OF_FIT}"
    _report_arguments(add("report", _report))
    _ceiling_arguments(add("ceiling", _ceiling))
    _export_arguments(add("export", _export))
    _plugins_arguments(add("plugins", _plugins))
    _new_arguments(add("new", _new))
    _check_arguments(add("check", _check))
    if args and not args[0].startswith("-") and args[0] not in commands.choices:
        raise unknown("command", args[0], commands.choices)
    if args[:1] not in (["try"], ["check"]):
        return parser.parse_args(args)
    own, flags = _part_flags(args)
    return parser.parse_args(own, argparse.Namespace(flags=flags))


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


def _try(options: argparse.Namespace) -> None:
    """Take the agent's seat for one episode, and see what the model would."""
    from mage_pl.cli import try_environment

    try_environment.run(options.flags)


def _report_arguments(command: argparse.ArgumentParser) -> None:
    command.add_argument("runs", type=_path, nargs="+", metavar="RUN", help="a run's folder")
    command.add_argument(
        "-o",
        "--output",
        type=_path,
        default="report.html",
        metavar="FILE",
        help="FILE.html for the page; FILE.svg or FILE.png for its main plot alone",
    )


def _report(options: argparse.Namespace) -> None:
    """Write one offline page that compares runs."""
    from mage_pl.report.page import write

    write(options.runs, options.output)
    print(f"Wrote {options.output}")


def _ceiling_arguments(command: argparse.ArgumentParser) -> None:
    command.add_argument("pool", type=_path, metavar="POOL", help="opponents, in YAML or JSON")
    command.add_argument("--episodes", type=int, default=3, metavar="N", help="hands (default 3)")
    command.add_argument("--seat", type=int, default=0, choices=(0, 1), help="0 (default) is first")
    command.add_argument("--json", action="store_true", help="print one JSON object")


def _ceiling(options: argparse.Namespace) -> None:
    """Compute the exact values of Kuhn poker against a pool."""
    from mage_pl.cli import ceiling

    values = ceiling.solve(options.pool, options.episodes, options.seat)
    print(json.dumps(values) if options.json else ceiling.table(values))


def _export_arguments(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "checkpoint", type=_path, metavar="CKPT", help="a checkpoint, or a run's folder"
    )
    command.add_argument("folder", type=_path, metavar="DIR", help="a new folder")
    form = command.add_mutually_exclusive_group()
    form.add_argument("--merge", action="store_true", help="merge the adapter into its base")
    form.add_argument(
        "--slim", action="store_true", help="write one small checkpoint, to play or test, as DIR"
    )
    command.add_argument(
        "--trust_remote_code", action="store_true", help="run the model's own code"
    )


def _export(options: argparse.Namespace) -> None:
    """Write a checkpoint as an adapter or a model."""
    from mage_pl.runs.export import export, slim

    paths = options.checkpoint, options.folder
    if options.slim:
        what = slim(*paths)
    else:
        what = export(*paths, merge=options.merge, trust_remote_code=options.trust_remote_code)
    print(f"Wrote {what} to {options.folder}")


def _plugins_arguments(command: argparse.ArgumentParser) -> None:
    command.add_argument("name", nargs="?", metavar="NAME", help="the plugin to show")
    command.add_argument(
        "--plugin", action="append", default=[], metavar="FILE.py", help="add a file's plugins"
    )


def _plugins(options: argparse.Namespace) -> None:
    """List every registered plugin, or show the fields of one."""
    from mage_pl.authoring import describe

    for path in options.plugin:
        registry.add_file(path)
    print(describe.one(options.name) if options.name else describe.every())


def _new_arguments(command: argparse.ArgumentParser) -> None:
    command.add_argument("kind", metavar="KIND", help="such as environment or normalizer")
    command.add_argument("name", metavar="NAME", help="of the plugin, and of its new folder")


def _new(options: argparse.Namespace) -> None:
    """Write a package with a working plugin, a config and a test."""
    from mage_pl.authoring import scaffold

    print(scaffold.write(registry.kind_named(options.kind), options.name))


def _check_arguments(command: argparse.ArgumentParser) -> None:
    command.add_argument("name", metavar="NAME", help="the plugin")
    command.add_argument("--kind", help="its kind, where several have the name")
    command.epilog = _FLAGS_OF_FIT


def _check(options: argparse.Namespace) -> None:
    """Run the contract checks on a plugin."""
    from mage_pl.authoring import checking

    kind = registry.kind_named(options.kind) if options.kind else None
    checking.command(options.name, options.flags, kind)


def _path(text: str) -> Path:
    return user_path(text).absolute()

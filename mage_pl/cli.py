"""The `mage` command. Only the commands that need a model import torch."""

import argparse
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from mage_pl import registry
from mage_pl.errors import ConfigError, RunError, unknown

_LIGHTNING_COMMANDS = {
    "fit": "Train, or resume the run in the folder.",
    "validate": "Play the validation panel.",
    "test": "Play the test panel, with and without memory, and write test.json.",
    "play": "Play against a checkpoint, and read its reflections.",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    args = list(sys.argv[1:] if argv is None else argv)
    try:
        with registry.temporary_files():
            if args and args[0] in _LIGHTNING_COMMANDS:
                from mage_pl.training.cli import run

                run(args)
            else:
                options = _parse(args)
                options.run(options)
    except (ConfigError, RunError) as error:
        print(f"mage: error: {error}", file=sys.stderr)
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
    commands.add_parser("plugins", help="List every registered plugin.").set_defaults(run=_plugins)
    export = commands.add_parser("export", help="Write a checkpoint as an adapter or a model.")
    export.add_argument(
        "checkpoint", type=_path, metavar="CKPT", help="a checkpoint, or a run's folder"
    )
    export.add_argument("folder", type=_path, metavar="DIR", help="a new folder")
    export.add_argument("--merge", action="store_true", help="merge the adapter into its base")
    export.add_argument("--trust_remote_code", action="store_true", help="run the model's own code")
    export.set_defaults(run=_export)
    if args and not args[0].startswith("-") and args[0] not in commands.choices:
        raise unknown("command", args[0], commands.choices)
    return parser.parse_args(args)


def _plugins(_: argparse.Namespace) -> None:
    for kind, title in registry.KINDS.items():
        print(title)
        for name in registry.names(kind):
            print(f"  {name:<16}{registry.summary(kind, name)}")


def _export(options: argparse.Namespace) -> None:
    from mage_pl.training.export import export

    what = export(
        options.checkpoint,
        options.folder,
        merge=options.merge,
        trust_remote_code=options.trust_remote_code,
    )
    print(f"Wrote {what} to {options.folder}")


def _path(text: str) -> Path:
    return Path(text).expanduser().absolute()

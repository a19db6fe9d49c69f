"""LightningCLI, fed with a config that is already stacked and checked."""

import gc
import logging
import re
import sys
import warnings
from collections.abc import Sequence
from copy import deepcopy
from functools import cache
from typing import Any, NoReturn

import transformers
import yaml
from lightning import Trainer
from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from mage_pl.cli.commands import Job
from mage_pl.config import layers, schema, secrecy, sections
from mage_pl.config.sections import Config
from mage_pl.config.trees import Tree
from mage_pl.core.errors import ConfigError, SettingError
from mage_pl.files import documents
from mage_pl.model import checkpoint, hardware
from mage_pl.runs import resume
from mage_pl.runs.run_folder import RunFolder
from mage_pl.training.data import MageData
from mage_pl.training.module import MageModule
from mage_pl.training.progress import RewardBar
from mage_pl.training.sharding import PATIENCE, ShardedStrategy

_parsers: dict[tuple[str, bool], tuple[Any, Any, Any]] = {}
_EPILOG = (
    "--config also takes the name of a shipped config: {}. A plugin is chosen by its name, as in "
    "--model.normalizer grpo, and its fields are set below it, as in --data.env.seats [0]; "
    "`mage plugins` lists them."
)


def run(args: Sequence[str]) -> None:
    hardware.reuse_freed_memory()
    gc.freeze()  # else each full collection in a rollout walks all that torch imported
    _quieten()
    MageCLI(args)


class _Parser(LightningArgumentParser):
    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        key = re.search(r"\btrainer\.\w+|seed_everything", message)
        raise SettingError(key[0] if key else "", message)


class MageCLI(LightningCLI):
    """Lightning reads and builds the trainer. `Config` does so for the sections with plugins.

    Left to Lightning, those would name classes to import, and a checkpoint would override flags.
    """

    def __init__(self, args: Sequence[str]) -> None:
        self._job, *self._args = args
        self._command = "test" if self._job == "play" else self._job  # whose flags it takes
        self._helping = any(a in ("-h", "--help") or a.endswith(".help") for a in self._args)
        epilog = _EPILOG.format(", ".join(sorted(layers.shipped())))
        super().__init__(
            MageModule,
            MageData,
            save_config_callback=None,
            seed_everything_default=Config.seed_everything or 0,
            parser_kwargs={"prog": "mage", self._command: {"epilog": epilog}},
            parser_class=_Parser,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
        )

    def setup_parser(self, *args: Any) -> None:
        """Once in a process: a sweep or a script may run many commands."""
        if (key := (self._command, self._helping)) not in _parsers:
            super().setup_parser(*args)
            _parsers[key] = self.parser, self._subcommand_parsers, self._subcommand_method_arguments
        self.parser, self._subcommand_parsers, self._subcommand_method_arguments = _parsers[key]

    def subcommands(self) -> dict[str, set[str]]:  # type: ignore[override]
        return {
            self._command: LightningCLI.subcommands()[self._command] | {"weights_only", "verbose"}
        }

    def add_core_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_lightning_class_args(Trainer, "trainer")
        ours = sections.defaults()["trainer"]
        parser.set_defaults({f"trainer.{key}": value for key, value in ours.items()})
        for key, cls in sections.SECTIONS.items() if self._helping else ():
            parser.add_class_arguments(cls, key)

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        if self._helping:
            parser.parse_args([self._command, *(a for a in self._args if "help" in a or a == "-h")])
        self._line = layers.read_command_line(self._args)
        with documents.locating(self._line.places):
            self._read(parser, self._line)

    def _read(self, parser: LightningArgumentParser, line: layers.CommandLine) -> None:
        subparser = self._parser(self._command)
        self._trainer_defaults = deepcopy(_defaults(subparser)["trainer"])
        self._checkpoint = resume.find_checkpoint(self._job, layers.stack(line.layers))
        saved = checkpoint.read(self._checkpoint) if self._checkpoint else None
        of_a_command = saved and checkpoint.section(saved).get("config")
        stored = [checkpoint.safe_config(saved)] if saved and of_a_command else []
        self._config = config = self._complete([*stored, *line.layers])
        with schema.blaming("data"):
            self.datamodule = MageData(**vars(config.data))
        self.model, self._run = MageModule(**vars(config.model)), RunFolder(**vars(config.run))
        tree = config.tree
        lightning = {key: tree[key] for key in ("seed_everything", "ckpt_path", "trainer")}
        flags = [f"--config={yaml.safe_dump(lightning)}", *line.lightning_flags]
        self.config = parser.parse_args([self._command, *flags])
        config.tree = self._tree = tree | _dump(subparser, self.config[self._command])
        if line.plugins:
            self._tree["plugins"] = line.plugins
        if line.print_config:
            print(layers.dump(secrecy.as_typed(self._tree, config.from_variables)), end="")
            sys.exit(0)

    def _complete(self, stacked: Sequence[Tree]) -> Config:
        config = Config.read([{"trainer": self._trainer_defaults}, *stacked])
        schema.require_known(config.trainer, self._trainer_defaults, "trainer")
        return config

    def _parse_ckpt_path(self) -> None:
        """A checkpoint's config is the lowest layer, so flags override it."""

    def instantiate_classes(self) -> None:
        self._tree["seed_everything"] = self.config[self._command]["seed_everything"]
        del self._tree["ckpt_path"]  # `test` would take it from a saved config
        self._folder = resume.choose_folder(
            self._command,
            self._tree["trainer"]["default_root_dir"],
            self._checkpoint,
            self._line.first_config,
        )
        self._tree["trainer"]["default_root_dir"] = str(self._folder)
        saves = self._tree["trainer"]["enable_checkpointing"] is not False
        self._run.record(self._tree, self._config.from_variables, saves_checkpoints=saves)
        if self._checkpoint and self.model.config.sampler.text_only:
            raise ConfigError(f"model.sampler plays a model of its own, not {self._checkpoint}")
        try:
            self.config_init = self.parser.instantiate(self.config)
            self.trainer = self.instantiate_trainer(**self._trainer_arguments())
        except (MisconfigurationException, ValueError, TypeError) as error:
            raise ConfigError(f"trainer: {error}") from error
        hardware.dtype(self.trainer.precision)

    def _trainer_arguments(self) -> dict[str, Any]:
        """What we choose, where the config left it open."""
        given = self.config_init[self._command]["trainer"]
        own = given.callbacks or []
        callbacks = [*(own if isinstance(own, list) else [own]), self._run]
        if given.enable_progress_bar is not False and not any(
            isinstance(c, ProgressBar) for c in callbacks
        ):
            callbacks.append(RewardBar())
        ours = {
            "default_root_dir": self._folder,
            "callbacks": callbacks,
            "enable_checkpointing": True,  # the run's folder keeps the user's choice
            "precision": given.precision or hardware.best_precision(given.accelerator),
        }
        if given.logger in (None, True):
            ours["logger"] = TensorBoardLogger(
                self._folder, "tensorboard", "", default_hp_metric=False
            )
        several = given.num_nodes > 1 or (isinstance(given.devices, int) and given.devices > 1)
        if given.strategy == "fsdp":
            ours["strategy"] = ShardedStrategy()
        elif given.strategy == "ddp" or (given.strategy == "auto" and several):
            ours["strategy"] = DDPStrategy(timeout=PATIENCE)
        return ours

    def _run_subcommand(self, subcommand: str) -> None:
        job = Job(
            self.trainer,
            self.model,
            self.datamodule,
            self._checkpoint,
            self._config,
            lambda old: self._complete([old]).tree,
        )
        job.run(self._job)


def _dump(parser: LightningArgumentParser, values: Any) -> Tree:
    return dict(yaml.safe_load(parser.dump(values, skip_unset=False, skip_validation=True)))


@cache
def _defaults(parser: LightningArgumentParser) -> Tree:
    return _dump(parser, parser.get_defaults())


def _quieten() -> None:
    """Hide the libraries' banners, and advice that does not apply here."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    for name in ("pytorch.profilers", "fabric.strategies.launchers"):  # a report; a rank's death
        logging.getLogger(f"lightning.{name}").setLevel(logging.INFO)
    transformers.logging.disable_progress_bar()
    warnings.filterwarnings("ignore", r"You're using the WeightAveraging callback")
    warnings.filterwarnings("ignore", r".* does not have many workers")
    warnings.filterwarnings("ignore", r"Found \d+ module\(s\) in eval mode")
    warnings.filterwarnings("ignore", r".*isinstance\(treespec, LeafSpec\)")
    warnings.filterwarnings("ignore", r".*when logging on epoch level in distributed setting")

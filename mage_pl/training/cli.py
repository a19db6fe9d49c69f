"""LightningCLI, fed with a config that is already stacked and checked."""

import gc
import logging
import re
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NoReturn

import transformers
import yaml
from lightning import Trainer
from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from mage_pl import config, documents, schema
from mage_pl.errors import ConfigError, SettingError
from mage_pl.files import user_path
from mage_pl.training import hardware, resume, scratch
from mage_pl.training.commands import Job
from mage_pl.training.data import MageData
from mage_pl.training.module import MageModule
from mage_pl.training.progress import RewardBar
from mage_pl.training.run_folder import RunFolder
from mage_pl.training.sharding import ShardedStrategy

_SECTIONS: dict[str, type] = {"data": MageData, "model": MageModule, "run": RunFolder}
_TRAINER_DEFAULTS = {
    "devices": 1,
    "max_steps": 150,
    "val_check_interval": 10,
    "check_val_every_n_epoch": None,
    "num_sanity_val_steps": 0,
    "log_every_n_steps": 1,
    "enable_model_summary": False,
    "inference_mode": False,
    "use_distributed_sampler": False,
}
_NOT_THE_TRAINERS = {
    "gradient_clip_val": "model.optimizer.max_grad_norm",
    "accumulate_grad_batches": "data.groups",
    "max_epochs": "trainer.max_steps",
}
_EPILOG = (
    "--config also takes the name of a shipped config: {}. A plugin is chosen by its name, as in "
    "--model.normalizer grpo, and its fields are set below it, as in --data.env.seats [0]; "
    "`mage plugins` lists them."
)


def run(args: Sequence[str]) -> None:
    hardware.reuse_freed_memory()
    gc.freeze()  # else each full collection in a rollout walks all that torch imported
    gc.set_threshold(50_000)  # a rollout makes many objects that live until its step ends
    _quieten()
    MageCLI(args)


class _Parser(LightningArgumentParser):
    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        key = re.search(r"\btrainer\.\w+|seed_everything", message)
        raise SettingError(key[0] if key else "", message)


class MageCLI(LightningCLI):
    """Lightning reads and builds the trainer. `schema` does so for the sections with plugins.

    Left to Lightning, those would name classes to import, and a checkpoint would override flags.
    """

    def __init__(self, args: Sequence[str]) -> None:
        self._job, *self._args = args
        self._command = "test" if self._job == "play" else self._job  # whose flags it takes
        self._helping = any(a in ("-h", "--help") or a.endswith(".help") for a in self._args)
        epilog = _EPILOG.format(", ".join(sorted(config.shipped())))
        super().__init__(
            MageModule,
            MageData,
            save_config_callback=None,
            seed_everything_default=0,
            parser_kwargs={"prog": "mage", self._command: {"epilog": epilog}},
            parser_class=_Parser,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
        )

    def subcommands(self) -> dict[str, set[str]]:  # type: ignore[override]
        return {
            self._command: LightningCLI.subcommands()[self._command] | {"weights_only", "verbose"}
        }

    def add_core_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_lightning_class_args(Trainer, "trainer")
        parser.set_defaults({f"trainer.{key}": value for key, value in _TRAINER_DEFAULTS.items()})
        for key, cls in _SECTIONS.items() if self._helping else ():
            parser.add_lightning_class_args(cls, key)

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        if self._helping:
            parser.parse_args([self._command, *(a for a in self._args if "help" in a or a == "-h")])
        self._line = config.read_command_line(self._args)
        with documents.locating(self._line.places):
            self._read(parser, self._line)

    def _read(self, parser: LightningArgumentParser, line: config.CommandLine) -> None:
        subparser = self._parser(self._command)
        self._defaults = {"version": config.VERSION, **_dump(subparser, subparser.get_defaults())}
        self._defaults |= {key: schema.given_defaults(cls) for key, cls in _SECTIONS.items()}
        self._checkpoint = resume.find_checkpoint(self._job, config.stack(line.layers))
        layers = [*resume.stored_layers(self._checkpoint), *line.layers]
        tree, self._built = self._complete(layers)
        lightning = {key: tree[key] for key in ("seed_everything", "ckpt_path", "trainer")}
        flags = [f"--config={yaml.safe_dump(lightning)}", *line.lightning_flags]
        self.config = parser.parse_args([self._command, *flags])
        self._tree = tree | _dump(subparser, self.config[self._command])
        if line.plugins:
            self._tree["plugins"] = line.plugins
        if line.print_config:
            print(config.dump(self._tree), end="")
            sys.exit(0)

    def _complete(self, layers: Sequence[config.Tree]) -> tuple[config.Tree, dict[str, Any]]:
        """The checked config with every default filled in, and the objects of its sections."""
        tree = config.resolve(config.stack([self._defaults, *layers]))
        config.require_known(tree, self._defaults)
        config.require_known(tree["trainer"], self._defaults["trainer"], "trainer")
        _read_padded_numbers(tree)
        _require_usable(tree, self._defaults)
        if isinstance(tree["data"], dict) and "env" not in tree["data"]:
            raise ConfigError("no environment is set: pass --config, such as --config kuhn_tiny")
        _locate_model(tree)
        built = {}
        for key, cls in _SECTIONS.items():
            built[key], tree[key] = schema.read_object(cls, tree[key], key)
        return tree, built

    def _parse_ckpt_path(self) -> None:
        """A checkpoint's config is the lowest layer, so flags override it."""

    def instantiate_classes(self) -> None:
        self.datamodule, self.model = self._built["data"], self._built["model"]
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
        self._built["run"]._record(self._tree, saves_checkpoints=saves)
        if self._checkpoint and self.model._sampler.text_only:
            raise ConfigError(f"model.sampler plays a model of its own, not {self._checkpoint}")
        self.model._check(self.datamodule, self._job)
        try:
            self.config_init = self.parser.instantiate(self.config)
            self.trainer = self.instantiate_trainer(**self._trainer_arguments())
        except (MisconfigurationException, ValueError, TypeError) as error:
            raise ConfigError(f"trainer: {error}") from error
        hardware.dtype(self.trainer.precision)

    def _trainer_arguments(self) -> dict[str, Any]:
        """What we choose, where the config left it open."""
        given = self.config_init[self._command]["trainer"]
        callbacks = [*_listed(given.callbacks), self._built["run"]]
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
        if given.strategy == "fsdp":
            ours["strategy"] = ShardedStrategy()
        return ours

    def _run_subcommand(self, subcommand: str) -> None:
        job = Job(
            self.trainer,
            self.model,
            self.datamodule,
            self._checkpoint,
            self._tree,
            lambda old: self._complete([old])[0],
        )
        try:
            getattr(job, self._job)()
        except MisconfigurationException as error:
            raise ConfigError(f"trainer: {error}") from error


def _dump(parser: LightningArgumentParser, values: Any) -> config.Tree:
    return dict(yaml.safe_load(parser.dump(values, skip_unset=False, skip_validation=True)))


def _read_padded_numbers(tree: config.Tree) -> None:
    """Lightning would read 010 as 8."""
    trainer = tree["trainer"]
    for section, keys in (
        (tree, ["seed_everything"]),
        (trainer, set(trainer) - {"default_root_dir"}),
    ):
        for key in keys:
            if re.fullmatch("0[0-9]{1,29}", str(section[key])):
                section[key] = int(section[key])


def _require_usable(tree: config.Tree, defaults: config.Tree) -> None:
    """Refuse values that Lightning accepts, and then ignores or trips over."""
    for key, ours in _NOT_THE_TRAINERS.items():
        if tree["trainer"][key] != defaults["trainer"][key]:
            raise SettingError(f"trainer.{key}", f"trainer.{key} has no effect here: set {ours}")
    interval, seed = tree["trainer"]["val_check_interval"], tree["seed_everything"]
    if isinstance(interval, int) and interval < 1:
        raise SettingError(
            "trainer.val_check_interval",
            "trainer.val_check_interval must be at least 1; "
            "for no validation, set trainer.limit_val_batches to 0",
        )
    if isinstance(seed, int) and not 0 <= seed < 2**32:
        raise SettingError(
            "seed_everything", f"seed_everything must be from 0 to {2**32 - 1}, got {seed}"
        )


def _locate_model(tree: config.Tree) -> None:
    """Name a model's folder in full, so that the saved config works from anywhere."""
    with suppress(LookupError, TypeError, ConfigError):  # the schema will say what is wrong
        policy = tree["model"]["policy"]
        folder = user_path(policy["name"])
        if policy["name"] != scratch.NAME and folder.is_dir():
            policy["name"] = str(folder.resolve())


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _quieten() -> None:
    """Hide the libraries' banners, and advice that does not apply here."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    transformers.logging.disable_progress_bar()
    warnings.filterwarnings("ignore", r".* does not have many workers")
    warnings.filterwarnings("ignore", r"Found \d+ module\(s\) in eval mode")
    warnings.filterwarnings("ignore", r".*isinstance\(treespec, LeafSpec\)")
    warnings.filterwarnings("ignore", r".*when logging on epoch level in distributed setting")

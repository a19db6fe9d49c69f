"""`mage fit`, `validate` and `test`: LightningCLI, fed with a config that is stacked and checked."""

import gc
import logging
import sys
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, NoReturn

import transformers
import yaml
from lightning import Trainer
from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from mage_pl import config, schema, tables
from mage_pl.errors import ConfigError, RunError, unknown
from mage_pl.training import checkpoint, hardware, resume
from mage_pl.training.data import MageData
from mage_pl.training.module import MageModule
from mage_pl.training.progress import RewardBar
from mage_pl.training.run_folder import LAST, RunFolder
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
        raise ConfigError(message)


class MageCLI(LightningCLI):
    """Lightning reads and builds the trainer. `schema` does so for the sections with plugins.

    Left to Lightning, those would name classes to import, and a checkpoint would override flags.
    """

    def __init__(self, args: Sequence[str]) -> None:
        self._command, *self._args = args
        self._helping = any(a in ("-h", "--help") or a.endswith(".help") for a in self._args)
        epilog = _EPILOG.format(", ".join(sorted(config.shipped())))
        super().__init__(
            MageModule,
            MageData,
            save_config_callback=None,
            trainer_defaults=_TRAINER_DEFAULTS,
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
        self._line = line = config.read_command_line(self._args)
        subparser = self._parser(self._command)
        self._defaults = {"version": config.VERSION, **_dump(subparser, subparser.get_defaults())}
        self._defaults |= {key: schema.given_defaults(cls) for key, cls in _SECTIONS.items()}
        given = config.stack(line.layers)
        layers = [*resume.stored_layers(given.get("ckpt_path")), *line.layers]
        tree, self._built = self._complete(layers)
        lightning = {key: tree[key] for key in ("seed_everything", "ckpt_path", "trainer")}
        flags = [f"--config={yaml.safe_dump(lightning)}", *line.lightning_flags]
        self.config = parser.parse_args([self._command, *flags])
        self._tree = tree | _dump(subparser, self.config[self._command])
        if line.print_config:
            print(config.dump(self._tree), end="")
            sys.exit(0)

    def _complete(self, layers: Sequence[config.Tree]) -> tuple[config.Tree, dict[str, Any]]:
        """The checked config with every default filled in, and the objects of its sections."""
        tree = config.resolve(config.stack([self._defaults, *layers]))
        _require_known(tree, self._defaults, "")
        _require_known(tree["trainer"], self._defaults["trainer"], "trainer.")
        if "env" not in (tree["data"] or ()):
            raise ConfigError("no environment is set: pass --config, such as --config kuhn_tiny")
        built = {}
        for key, cls in _SECTIONS.items():
            built[key], tree[key] = schema.read_object(cls, tree[key], key)
        return tree, built

    def _parse_ckpt_path(self) -> None:
        """A checkpoint's config is the lowest layer, so flags override it."""

    def instantiate_classes(self) -> None:
        self.datamodule, self.model = self._built["data"], self._built["model"]
        self._tree["seed_everything"] = self.config[self._command]["seed_everything"]
        self._checkpoint = resume.checkpoint_path(self._tree.pop("ckpt_path"))
        self._folder = resume.choose_folder(
            self._command,
            self._tree["trainer"]["default_root_dir"],
            self._checkpoint,
            self._line.first_config,
        )
        self._tree["trainer"]["default_root_dir"] = str(self._folder)
        self._built["run"]._record(self._tree)
        self.model.check(self.datamodule)
        try:
            self.config_init = self.parser.instantiate(self.config)
            self.trainer = self.instantiate_trainer(**self._trainer_arguments())
        except (MisconfigurationException, ValueError, TypeError) as error:
            raise ConfigError(f"trainer: {error}") from error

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
        claims = subcommand == "fit" and self.trainer.is_global_zero
        try:
            with resume.locked(self._folder) if claims else nullcontext():
                getattr(self, f"_{'fit' if subcommand == 'fit' else 'evaluate'}")()
        except MisconfigurationException as error:
            raise ConfigError(f"trainer: {error}") from error

    def _fit(self) -> None:
        start = resume.starting_point(
            self._folder, self._checkpoint, self._tree, lambda old: self._complete([old])[0]
        )
        self.trainer.print(f"Run folder: {self._folder}" + (f"\nResuming {start}" if start else ""))
        try:
            self.trainer.fit(
                self.model, datamodule=self.datamodule, ckpt_path=start, weights_only=True
            )
        except RunError as error:
            last = self._folder / LAST
            kept = (
                f"The last good checkpoint is {last}"
                if last.exists()
                else "No checkpoint was due yet"
            )
            raise RunError(
                f"step {self.trainer.global_step + 1} stopped the run: {error}. {kept}."
            ) from error

    def _evaluate(self) -> None:
        path = self._checkpoint or (self._folder / LAST if (self._folder / LAST).exists() else None)
        if path:
            checkpoint.read(path)
        self.trainer.print(f"Weights: {path or 'the untrained model, as no checkpoint was given'}")
        evaluate = getattr(self.trainer, self._command)
        evaluate(
            self.model, datamodule=self.datamodule, ckpt_path=path, verbose=False, weights_only=True
        )
        for name, panel in self.model.results.items() if self.trainer.is_global_zero else ():
            tables.print_panel(name, panel)


def _dump(parser: LightningArgumentParser, values: Any) -> config.Tree:
    return dict(yaml.safe_load(parser.dump(values, skip_unset=False, skip_validation=True)))


def _require_known(values: Any, known: config.Tree, prefix: str) -> None:
    if not isinstance(values, dict):
        raise ConfigError(f"{prefix.rstrip('.')} must be a mapping of settings, got {values!r}")
    for key in values:
        if key not in known:
            raise unknown("key", f"{prefix}{key}", [prefix + name for name in known])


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

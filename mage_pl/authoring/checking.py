"""`mage check`: runs a plugin's contract checks, and says how to mend what fails."""

import dataclasses
import inspect
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, get_origin, get_type_hints

from mage_pl.authoring.bench import set_up
from mage_pl.authoring.environment_checks import EnvironmentChecks, PlayerChecks
from mage_pl.authoring.faults import Check, Fault, Skip, require
from mage_pl.authoring.loss_checks import LossChecks
from mage_pl.authoring.model_checks import MemoryChecks, ObjectiveChecks, SamplerChecks
from mage_pl.authoring.teacher_checks import TeacherChecks
from mage_pl.authoring.training_checks import TrainingChecks
from mage_pl.config import layers, registry
from mage_pl.core.contracts import require_hooks
from mage_pl.core.environment import Environment, Player
from mage_pl.core.errors import ConfigError, RunError, cause
from mage_pl.core.loss import Loss
from mage_pl.core.plugins import KINDS, Memory, Objective
from mage_pl.core.sampler import Sampler
from mage_pl.core.teacher import Teacher
from mage_pl.files import printing

_CHECKS: dict[type, Any] = {
    Environment: EnvironmentChecks,
    Player: PlayerChecks,
    Memory: MemoryChecks,
    Objective: ObjectiveChecks,
    Loss: LossChecks,
    Sampler: SamplerChecks,
    Teacher: TeacherChecks,
}
_DEFINITION = "is a dataclass whose fields are its config"


@dataclass(frozen=True)
class Result:
    """`detail` says why a check was skipped, or what is wrong and how to mend it."""

    check: str
    status: Literal["ok", "skip", "FAIL"] = "ok"
    detail: str = ""

    def __str__(self) -> str:
        return f"  {self.status:<6}{self.check}{self.detail}"


def command(name: str, flags: Sequence[str], kind: type | None) -> None:
    failed = 0
    for checked in kinds(name, flags, kind):
        print(f"{name.lower()}: {checked.__name__.lower()}")
        for result in results(checked, name, flags):
            printing.show(str(result))
            failed += result.status == "FAIL"
    if failed:
        raise RunError(f"'{name}' failed {failed} of its checks")
    print("All checks passed.")


def kinds(plugin: Any, flags: Sequence[str], kind: type | None) -> list[type]:
    """The kinds as which a name or an instance is checked. This loads the files in `flags`."""
    layers.read_command_line(flags)
    if isinstance(plugin, str):
        found = registry.kinds_of(plugin)
    else:
        found = [known for known in KINDS if isinstance(plugin, known)]
    if chosen := [known for known in found if kind in (None, known)]:
        return chosen
    raise ConfigError(f"{plugin!r} is no {kind.__name__.lower() if kind else 'plugin instance'}")


def results(kind: type, plugin: Any, flags: Sequence[str]) -> Iterator[Result]:
    """The other checks build on the definition and on the first, and stop if those fail."""
    try:
        bench = set_up(kind, plugin, flags)
        _require_definition(bench.plugin)
    except Fault as fault:
        yield _failed(_DEFINITION, fault)
        return
    yield Result(_DEFINITION)
    try:
        checks = _CHECKS.get(kind, TrainingChecks)(bench).checks()
        for number, (title, check) in enumerate(checks.items()):
            yield (result := _run(title, check, first=number == 0))
            if number == 0 and result.status == "FAIL":
                return
    finally:
        with suppress(Exception, SystemExit):  # a fault in closing has a check of its own
            bench.env.close()
        with suppress(Exception, SystemExit):
            bench.parts[Sampler].close()


def _run(title: str, check: Check, *, first: bool) -> Result:
    try:
        check()
    except Skip as skip:
        return Result(title, "skip", f" ({skip})")
    except Fault as fault:
        return _failed(title, fault)
    except (Exception, SystemExit) as error:
        if first and isinstance(error, ConfigError):  # such as missing data
            raise
        mend = "Mend that line. For a user's mistake, raise ConfigError before play starts."
        return _failed(title, Fault(f"it raised {cause(error)}", mend))
    return Result(title)


def _failed(title: str, fault: Fault) -> Result:
    return Result(title, "FAIL", f"\n        What: {fault.wrong}\n        Mend: {fault.mend}")


def _require_definition(plugin: Any) -> None:
    cls = type(plugin)
    mend = "Put @dataclass above the class: each class needs its own."
    require(dataclasses.is_dataclass(cls), f"{cls.__name__} is no dataclass", mend)
    if "__dataclass_fields__" not in vars(cls):
        hints = get_type_hints(cls)
        lost = [n for n in inspect.get_annotations(cls) if get_origin(hints[n]) is not ClassVar]
        require(not lost, f"no config can set {', '.join(lost)}", mend)
    try:
        require_hooks(plugin)
    except ConfigError as error:
        raise Fault(str(error), "Keep the base class's names for what it says of them.") from error
    try:
        dataclasses.replace(plugin)
    except Exception as error:
        raise Fault(
            f"copying it with `dataclasses.replace` raised {cause(error)}",
            "Leave __init__ to the dataclass, and let __post_init__ change no field's type.",
        ) from error

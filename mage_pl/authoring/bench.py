"""The plugin under test, among the other parts that a run would give it."""

import dataclasses
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, get_args

from mage_pl.authoring.faults import Fault
from mage_pl.config import interpolation, layers, registry, schema
from mage_pl.config.sections import Config, defaults
from mage_pl.core.chance import Chance, derive
from mage_pl.core.environment import Environment, Opponent, Player, Split, Task
from mage_pl.core.errors import ConfigError, cause
from mage_pl.core.plugins import KINDS, Curriculum, Population
from mage_pl.core.settings import ReplySettings, RolloutSettings
from mage_pl.core.teacher import Teacher
from mage_pl.files.text import read_text
from mage_pl.rollout import tasks

KEYS = {kind: key for kind, (_, key) in KINDS.items() if key}
# A plugin with no config of its own is put into the first of these that suits it.
_HOSTS = ("kuhn_tiny", "games/tictactoe", "small/maze")


@dataclass
class Bench:
    """`parts` holds a plugin of each kind. Those with state are copied before they are used."""

    kind: type
    parts: dict[type, Any]
    config: Config
    settings: RolloutSettings

    @property
    def plugin(self) -> Any:
        return self.parts[self.kind]

    @property
    def env(self) -> Environment:
        env: Environment = self.parts[Environment]
        return env

    def opponents(self, split: Split = "train") -> list[Opponent]:
        if self.kind is Player:
            return [Opponent("checked", self.plugin)]
        population = self.parts[Population]
        return list(population.members(split)) if population else []

    def tasks(self, count: int) -> list[Task]:
        """From the first split that has any."""
        parts = tasks.parts(self.env, ())
        splits = (s for s in get_args(Split) if all(part.env.size(s) != 0 for part in parts))
        split: Split = next(splits, "train")
        chance = Chance(derive(self.config.seed(), "check"))
        tasks.prepare(self.env, self.opponents(), split)
        return [tasks.draw(self.env, self.opponents(), split, chance) for _ in range(count)]


def set_up(kind: type, plugin: Any, flags: Sequence[str]) -> Bench:
    """From a name or an instance. A `ConfigError` is the caller's, and a `Fault` the plugin's."""
    name = plugin.lower() if isinstance(plugin, str) else None
    if name:
        try:
            registry.load(kind, name)
        except ConfigError as error:
            raise Fault(
                str(error),
                f"Make it a @dataclass under mage_pl.{kind.__name__}, with all of that class's "
                "abstract methods, a name of its own, and imports that work.",
            ) from error
    errors = []
    for host in _hosts(kind, name, flags):
        try:
            return _build(kind, name or plugin, host, flags)
        except ConfigError as error:
            errors.append(error)
    raise errors[0]


def _hosts(kind: type, name: str | None, flags: Sequence[str]) -> Iterator[str | None]:
    """The shipped configs to try it in. `None` is the flags alone."""
    if layers.read_command_line(flags).first_config:
        yield None
        return
    shipped = layers.shipped() if name and kind in KEYS else {}

    def chooses_it(host: str) -> bool:
        if host not in shipped or str(name) not in read_text(shipped[host]):
            return False
        return bool(_value(host, f"{KEYS[kind]}.name") == name)

    if own := next(filter(chooses_it, (f"small/{name}", f"games/{name}")), None):
        yield own
        return
    yield from [None] if kind is Environment else [*_HOSTS, None]
    yield from filter(chooses_it, sorted(host for host in shipped if host.startswith("small/")))


def _build(kind: type, plugin: Any, host: str | None, flags: Sequence[str]) -> Bench:
    args = ["--config", host] if host else []
    if isinstance(plugin, str) and kind in KEYS:
        args += _choosing(kind, plugin, host)
    instances = {KEYS[kind]: plugin} if kind in KEYS and not isinstance(plugin, str) else {}
    try:
        config = Config.of([*args, *flags], instances)
        parts = {other: attrgetter(key)(config) for other, key in KEYS.items()}
        if kind is Player:
            parts[Player] = (
                _player(plugin, parts[Population]) if isinstance(plugin, str) else plugin
            )
    except ConfigError:
        raise
    except Exception as error:
        raise Fault(
            f"building it from a config raised {cause(error)}",
            "Give each field a plain type, such as int, str or list[float], and have "
            "__post_init__ raise ConfigError for a bad value. Read data in `prepare`.",
        ) from error
    # Every episode is played, and a reply reaches the environment as it was written.
    bare = ReplySettings(format="bare")
    settings = replace(
        config.model.rollout,
        action=bare,
        reflection=bare,
        stop_on_success=False,
        total_turns=None,
    )
    bench = Bench(kind, parts, config, settings)
    _require_suited(bench)
    return bench


def _value(host: str, key: str) -> Any:
    return interpolation.select(layers.stack([defaults(), *layers.load(host)]), key)


def _choosing(kind: type, name: str, host: str | None) -> list[str]:
    """Flags that put the plugin in its place. A population takes over the host's opponents."""
    flags = [f"--{KEYS[kind]}.name={name!r}"]
    fields = {field.name for field in dataclasses.fields(registry.load(kind, name))}
    if kind is Population and host in _HOSTS and "opponents" in fields:
        opponents = _value(str(host), "data.population.opponents")
        flags += [f"--data.population.opponents={json.dumps(opponents or [])}"]
    return flags


def _player(name: str, population: Population | None) -> Player:
    """The population's first player of this name, or else one with its defaults."""
    cls = registry.load(Player, name)
    players = [opponent.player for opponent in population.members("train")] if population else []
    if found := [player for player in players if type(player) is cls]:
        return found[0]
    try:
        player: Player = schema.plugin(Player, name)
    except ConfigError as error:
        raise ConfigError(f"{error}: pass a --config whose population has this player") from error
    return player


def _require_suited(bench: Bench) -> None:
    env, parts = bench.env, bench.parts
    if bench.kind is not Player and parts[Population] is None:
        pool = schema.plugin(Population, "pool", opponents=[{"name": "anyone", "player": "random"}])
        # A game need not say that it is one, so the environment under test is offered an opponent.
        offered = bench.kind is Environment and _suits(env, pool.opponents)
        parts[Population] = pool if offered or not _suits(env, []) else None
    if parts[Population] is not None and bench.kind is not Player:
        parts[Population].check(env)
    if bench.kind is not Population:  # whose members are for its own checks to judge
        env.check(bench.opponents())
    parts[Curriculum].check(env, parts[Population])
    if bench.kind is Teacher:
        bench.plugin.check(env)


def _suits(env: Environment, opponents: Sequence[Opponent]) -> bool:
    try:
        env.check(opponents)
    except ConfigError:
        return False
    return True

"""The panels of `mage test`: in domain, the named ones, and a mix's held-out environments."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from mage_pl.config import schema
from mage_pl.config.sections import NamedPanel
from mage_pl.core.environment import Environment, Opponent
from mage_pl.core.errors import ConfigError
from mage_pl.core.settings import PanelSettings
from mage_pl.rollout import tasks

IN_DOMAIN = "in_domain"


@dataclass(frozen=True)
class Plan:
    """A panel that is checked, and whose tasks are not yet drawn: that may need data."""

    name: str
    env: Environment
    opponents: Sequence[Opponent]
    settings: PanelSettings
    episodes: int | None = None
    others: Sequence[Opponent] = ()

    def panel(self) -> tasks.Panel:
        drawn = tasks.panel(self.env, self.opponents, "test", self.settings)
        return replace(drawn, name=self.name, episodes=self.episodes, others=self.others)


def plans(
    env: Environment,
    opponents: Sequence[Opponent],
    test: PanelSettings,
    named: Mapping[str, NamedPanel],
) -> list[Plan]:
    found = [Plan(IN_DOMAIN, env, opponents, test)]
    for part in (part for part in env.mixed() if part.held_out):
        if part.name == IN_DOMAIN:
            raise ConfigError(f"env.parts: a part that is held out cannot be named {IN_DOMAIN}")
        found.append(Plan(part.name, part.env, part.opponents, test))
    for name, panel in named.items():
        if any(plan.name == name for plan in found):
            raise ConfigError(f"panels.{name}: that name is taken")
        found.append(_plan(name, panel, env, opponents))
    return found


def _plan(name: str, panel: NamedPanel, trained: Environment, usual: Sequence[Opponent]) -> Plan:
    env, key = trained, f"panels.{name}"
    if panel.env and "name" in panel.env:
        env = schema.read(Environment, panel.env, f"{key}.env")[0]
    elif panel.env:
        env = schema.changed(trained, panel.env, f"{key}.env")
    usual = usual if type(env) is type(trained) else ()
    opponents = panel.population.members("test") if panel.population else usual
    try:
        env.check(opponents)
    except ConfigError as error:
        raise ConfigError(f"{key}: {error}") from error
    others = []
    for opponent in usual:
        with suppress(ConfigError):  # a changed field may have made it another game
            env.check([opponent])
            others.append(opponent)
    return Plan(name, env, opponents, panel, panel.episodes, others)

"""`mage new`: writes a package that holds a working plugin, its config and its test."""

import keyword
import re
from importlib.resources import files
from pathlib import Path
from string import Template

from mage_pl.config import registry
from mage_pl.core.errors import ConfigError
from mage_pl.core.plugins import KINDS, snake_case
from mage_pl.files.atomic import new_folder

_NEXT = """\
Wrote {name}/. Its plugin is in {name}_plugin.py. Next:

  pip install -e ./{name}
  pytest {name}
  mage fit --config {name}/{name}.yaml

To skip installing, add --plugin {name}/{name}_plugin.py to a command."""


def write(kind: type, name: str) -> str:
    """Write the folder `name`, and say what to do next."""
    word = kind.__name__.lower()
    if not re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", name):
        raise ConfigError(f"'{name}' must be lower-case words joined by _, such as my_{word}")
    if name in registry.names(kind):
        raise ConfigError(f"the {word} '{name}' exists already; choose another name")
    if (folder := Path(name).absolute()).exists():
        raise ConfigError(f"{folder} exists already; choose another name")
    templates = {
        f"{name}_plugin.py": _template(f"{word}.py.in"),
        f"{name}.yaml": _template(f"{word}.yaml.in"),
        f"test_{name}.py": _template("test.py.in"),
        "pyproject.toml": _template("pyproject.toml.in"),
    }
    values = {
        "name": name,
        "Class": _class_name(name, templates[f"{name}_plugin.py"]),
        "Kind": kind.__name__,
        "group": KINDS[kind].group,
    }
    with new_folder(folder) as partial:
        for file, template in templates.items():
            (partial / file).write_text(Template(template).substitute(values), encoding="utf-8")
    return _NEXT.format(name=name)


def _template(file: str) -> str:
    return (files("mage_pl.authoring") / "templates" / file).read_text(encoding="utf-8")


def _class_name(name: str, source: str) -> str:
    """One that `--plugin` registers under `name` again, and that hides nothing it imports."""
    imported = re.findall(r"\w+", source.partition("@dataclass")[0].rpartition('"""')[2])
    for candidate in (name.title().replace("_", ""), name.capitalize(), name.upper()):
        taken = keyword.iskeyword(candidate) or candidate in imported
        if not taken and snake_case(candidate) == name:
            return candidate
    raise ConfigError(f"'{name}' cannot name a class; choose another name")

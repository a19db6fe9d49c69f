"""How layers stack."""

from mage_pl.config import layers
from mage_pl.config.sections import Config


def test_a_panels_plugin_forgets_the_fields_of_the_one_before():
    before = {"env": {"name": "maze", "sides": [5]}, "population": {"name": "league", "size": 2}}
    after = {"env": {"name": "kuhn"}, "population": "pool"}
    stacked = layers.stack([{"data": {"panels": {"other": panel}}} for panel in (before, after)])
    assert stacked["data"]["panels"]["other"] == {
        "env": {"name": "kuhn"},
        "population": {"name": "pool"},
    }


def test_a_prompt_in_a_flag_is_taken_as_typed():
    text = "Be brief: {{ episode }} # of 3"
    config = Config.of(["--config=kuhn_tiny", "--model.rollout.prompts.system", text])
    assert config.model.rollout.prompts.system == text

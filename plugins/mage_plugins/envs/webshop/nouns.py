"""The nouns of a title, which the reward compares: from the data, or else from spaCy."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from mage_pl import ConfigError
from mage_plugins.envs.webshop.products import Product

_MODEL = "en_core_web_sm"


def title_nouns(product: Product) -> list[str]:
    if product.nouns is not None:
        return product.nouns
    return [
        word.text.lower() for word in _tagger()(product.title) if word.pos_ in ("NOUN", "PROPN")
    ]


def require_tagger(nouns_file: Path) -> None:
    """It is found but not imported: spaCy takes seconds, and imports torch."""
    if not (find_spec("spacy") and find_spec(_MODEL)):
        raise ConfigError(
            "WebShop's reward needs the nouns of every title. List them by ASIN in "
            f"{nouns_file}, or run: pip install spacy && python -m spacy download {_MODEL}"
        )


@cache
def _tagger() -> Any:
    return import_module(_MODEL).load(disable=["parser", "ner", "lemmatizer"])

"""Measures WebShop's index on a large catalogue, made by repeating a small one.

    python benchmarks/webshop.py data/webshop

Each stage runs in a new process. The last line is JSON.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

from mage_pl import ConfigError
from mage_plugins.envs.webshop import sources
from mage_plugins.envs.webshop.catalogue import open_catalogue
from mage_plugins.envs.webshop.entries import entries
from mage_plugins.envs.webshop.pages import Visit

SEARCHES = 200
MEGABYTE = 1e6


def enlarge(source: sources.Sources, folder: Path, products: int) -> None:
    """Each copy has its own ASIN, also as a word of its title, so that the vocabulary grows."""
    rows = [row for _, _, row in islice(entries(source.products, "[]"), products)]
    about = {asin: row for _, asin, row in entries(source.attributes, "{}")}
    attributes = {}
    with (folder / "items_shuffle.json").open("w") as file:
        for number, row in enumerate(islice(cycle(rows), products)):
            asin = f"X{number:09}"
            attributes[asin] = about.get(row["asin"], {})
            copy = row | {"asin": asin, "name": f"{row['name']} {asin}"}
            file.write(("," if number else "[") + json.dumps(copy))
        file.write("]")
    (folder / "items_ins_v2.json").write_text(json.dumps(attributes))


def measure(folder: str, searches: int) -> dict[str, float]:
    """Open the catalogue, which builds it if need be; then search, and show the results."""
    began = time.process_time()
    catalogue = open_catalogue(sources.find(folder))
    figures = {"cpu_s": time.process_time() - began, "peak_mb": peak_megabytes()}
    if searches:
        goals, seconds = catalogue.count("synthetic", "train"), []
        for number in range(searches):
            goal = catalogue.goal("synthetic", "train", number * goals // searches)
            began, visit = time.process_time(), Visit(catalogue)
            visit.act(f"search[{goal.text}]")
            visit.parts()
            seconds.append(time.process_time() - began)
        figures |= {"search_ms": 1000 * statistics.median(seconds), "search_mb": peak_megabytes()}
    return {name: round(value, 2) for name, value in figures.items()}


def peak_megabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / MEGABYTE


def in_new_process(folder: Path, searches: int) -> dict[str, float]:
    command = [sys.executable, __file__, str(folder), "--measure", str(searches)]
    env = os.environ | {"MAGE_CACHE": str(folder / "cache"), "OMP_NUM_THREADS": "1"}
    return json.loads(subprocess.check_output(command, env=env))


def megabytes(*files: Path) -> float:
    return round(sum(file.stat().st_size for file in files) / MEGABYTE, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path", help="a folder of WebShop's files")
    parser.add_argument("--products", type=int, default=100_000)
    parser.add_argument("--measure", type=int, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.measure is not None:
        print(json.dumps(measure(args.path, args.measure)))
        return
    if args.products < 100:
        parser.error("--products must be at least 100")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        try:
            enlarge(sources.find(args.path), folder, args.products)
        except ConfigError as error:
            parser.error(str(error))
        report = {
            "products": args.products,
            "json_mb": megabytes(*folder.glob("*.json")),
            "build": in_new_process(folder, 0),
            "reopen": in_new_process(folder, SEARCHES),
            "cache_mb": megabytes(*folder.glob("cache/*/*")),
        }
    print(json.dumps(report))


if __name__ == "__main__":
    main()

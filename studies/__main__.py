"""Trains and tests every arm of a study with every seed, then writes its table and curves.

The same command resumes a study that was stopped.
"""

import argparse
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import yaml

from mage_pl.cli import main as cli
from studies import results
from studies.study import HOME, Study


def _run(study: Study, arm: str, seed: int) -> str:
    folder, start = study.folder(arm, seed), time.monotonic()
    folder.mkdir(parents=True, exist_ok=True)
    flags = [f"--seed_everything={seed}", f"--model.policy.scratch.seed={seed}"]
    flags += [f"--trainer.default_root_dir={folder}", "--trainer.enable_progress_bar=false"]
    for number, layer in enumerate((study.config, study.arms[arm], study.overrides)):
        path = folder / f"layer_{number}.yaml"
        path.write_text(yaml.safe_dump(layer))
        flags.append(f"--config={path}")
    with (folder / "log.txt").open("a") as log, redirect_stdout(log), redirect_stderr(log):
        status = cli.main(["fit", *flags]) or cli.main(["test", *flags])
        took = f"{time.monotonic() - start:.0f} s, of which {time.process_time():.0f} on a CPU"
        print(took)
    if status:
        raise RuntimeError(f"{arm} failed with seed {seed}: see {folder / 'log.txt'}")
    return f"{arm}, seed {seed}: {took}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m studies", description=__doc__)
    names = sorted(path.stem for path in HOME.glob("*.yaml"))
    parser.add_argument("studies", nargs="+", metavar="STUDY", help=f"a file, or one of {names}")
    parser.add_argument("--root", type=Path, default=Path("checkpoints/studies"))
    parser.add_argument("--workers", type=int, default=os.cpu_count(), help="runs at a time")
    options = parser.parse_args()
    try:
        studies = [Study.read(name, options.root.absolute()) for name in options.studies]
    except (OSError, TypeError, yaml.YAMLError) as error:
        parser.error(str(error))
    os.environ["OMP_NUM_THREADS"] = "1"
    context = multiprocessing.get_context("forkserver")  # a fresh process a run, imported once
    context.set_forkserver_preload(["mage_pl.cli.lightning_cli"])
    with ProcessPoolExecutor(options.workers, context, max_tasks_per_child=1) as pool:
        todo = [(study, *run) for study in studies for run in study.unfinished()]
        for running in [pool.submit(_run, *run) for run in todo]:
            print(running.result(), file=sys.stderr, flush=True)
    for study in studies:
        print(results.write(study))


if __name__ == "__main__":
    from studies import __main__ as importable  # the workers must be able to find `_run`

    importable.main()

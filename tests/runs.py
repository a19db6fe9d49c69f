"""Reads a run's folder, and starts runs in processes of their own."""

import json
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import torch
from forks import Forked
from helpers import ROOT
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

PATIENCE = 240  # seconds after which a process counts as hung


def weights(folder, name="last"):
    return torch.load(Path(folder) / f"{name}.ckpt", weights_only=True)["state_dict"]


def state(folder):
    """All that a resumed run depends on."""
    saved = torch.load(Path(folder) / "last.ckpt", weights_only=True)
    return {
        "step": saved["global_step"],
        "weights": saved["state_dict"],
        "optimizer": saved["optimizer_states"][0]["state"],
        "plugins": saved["mage_pl"]["plugins"],
    }


def events(folder):
    return EventAccumulator(str(Path(folder) / "tensorboard")).Reload()


def scalars(folder):
    """For each tag, its value at each step."""
    read = events(folder)
    return {tag: {e.step: e.value for e in read.Scalars(tag)} for tag in read.Tags()["scalars"]}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def started(*args, **variables):
    """Python, with the tests' plugins at hand. It and its children are ended on the way out."""
    paths = [str(ROOT / "tests"), str(Path("site").absolute())]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(paths), "OMP_NUM_THREADS": "1"} | variables
    process = Forked([str(arg) for arg in args], env)
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for child in psutil.Process(process.pid).children(recursive=True):
                child.kill()
        with suppress(ProcessLookupError):
            os.killpg(process.pid, 9)
        process.kill()
        process.communicate()


def finish(process, status=0):
    output = process.communicate(timeout=PATIENCE)[0]
    assert process.returncode == status, output
    return output


def read_until(process, text):
    seen = ""
    while text not in seen:
        line = process.stdout.readline()
        assert line, f"it ended before printing {text!r}:\n{seen}"
        seen += line


def launch(jobs, nodes, devices):
    """Runs the jobs with the variables that torchrun sets, and every node on this machine."""
    Path("jobs.json").write_text(json.dumps(jobs))
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "TORCHELASTIC_RUN_ID": "none"}
    shared |= {"WORLD_SIZE": nodes * devices, "LOCAL_WORLD_SIZE": devices}
    with ExitStack() as stack:
        ranks = []
        for rank in range(nodes * devices):
            own = {"RANK": rank, "LOCAL_RANK": rank % devices, "GROUP_RANK": rank // devices}
            variables = {name: str(value) for name, value in (shared | own).items()}
            script = ROOT / "tests/ranks.py", "jobs.json"
            ranks.append(stack.enter_context(started(*script, **variables)))
        with ThreadPoolExecutor(len(ranks)) as threads:
            list(threads.map(finish, ranks))

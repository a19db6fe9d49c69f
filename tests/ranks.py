"""Runs several `mage` commands in one launch of ranks, so that each imports torch only once.

Usage: ranks.py JOBS.json, as each rank. Each rank notes what it held in RUN/rank_N.json.
"""

import io
import json
import os
import signal
import sys
import time
from pathlib import Path

import torch
from lightning import Callback
from torch.distributed.tensor import DTensor

from mage_pl import MageModule
from mage_pl.cli import main
from mage_pl.runs import signals


def held(tensors):
    return sum((t.to_local() if isinstance(t, DTensor) else t).numel() for t in tensors)


class Witness(Callback):
    """Notes what this rank holds and believes. SIGNAL=name,rank,step has a rank signal itself."""

    def on_train_start(self, trainer, module):
        self.seen = {"gradients": 0}
        trainer.optimizers[0].register_step_pre_hook(lambda *_: self._count_gradients(module))

    def _count_gradients(self, module):
        self.seen["gradients"] = held(p.grad for p in module.parameters() if p.grad is not None)

    def on_train_batch_start(self, trainer, *_):
        name, _, when = os.environ.get("SIGNAL", "").partition(",")
        if when == f"{trainer.global_rank},{trainer.global_step}":
            signals.GRACE_SECONDS = float(os.environ.get("GRACE", 600))
            os.kill(os.getpid(), getattr(signal, name))

    def on_train_end(self, trainer, module):
        moments = (
            t
            for state in trainer.optimizers[0].state.values()
            for k, t in state.items()
            if k != "step"
        )
        self.seen |= {
            "parameters": held(module.parameters()),
            "optimizer": held(moments),
            "plugins": {
                name: plugin.state_dict() for name, plugin in module.orchestrator().plugins.items()
            },
            "validation": trainer.callback_metrics["val_reward/last_episode"].item(),
        }
        path = Path(trainer.default_root_dir) / f"rank_{trainer.global_rank}.json"
        path.write_text(json.dumps(self.seen))


def fit_and_report(args, report):
    """Tells its parent when training starts, and when a checkpoint is half written."""
    save, start = torch.save, MageModule.on_train_start

    def slow_save(saved, file):
        save(saved, file)
        if isinstance(file, io.BytesIO):  # a plugin's state is being checked
            return
        size = file.tell()
        file.truncate(size // 2)
        report.send("writing")
        time.sleep(0.05)
        file.seek(0)
        save(saved, file)

    torch.set_num_threads(1)
    torch.save = slow_save
    MageModule.on_train_start = lambda self: (
        report.send("started"),
        start(self),
    )
    sys.exit(main.main(args))


if __name__ == "__main__":
    for job in json.loads(Path(sys.argv[1]).read_text()):
        if status := main.main(job):
            sys.exit(status)

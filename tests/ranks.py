"""Runs several `mage` commands in one launch of ranks, so that each imports torch only once.

Usage: torchrun ... ranks.py JOBS.json. Each rank notes what it held in RUN/rank_N.json.
"""

import json
import os
import signal
import sys
from pathlib import Path

from lightning import Callback
from torch.distributed.tensor import DTensor

from mage_pl.cli import main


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


if __name__ == "__main__":
    for job in json.loads(Path(sys.argv[1]).read_text()):
        if status := main.main(job):
            sys.exit(status)

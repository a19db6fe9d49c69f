"""`mage fit`, with a callback that waits before each step and reports on it."""

import sys
import time
from typing import Any

import torch
from lightning import Callback, Trainer

from benchmarks import worker
from mage_pl.cli import main
from mage_pl.model.tree import TokenTree
from mage_pl.training.batch import trained_tokens


class Paced(Callback):
    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        pl_module.policy.base.get_input_embeddings().register_forward_pre_hook(self._count)

    def on_train_batch_start(self, trainer: Trainer, pl_module: Any, *args: Any) -> None:
        if (worker.asked() or {}).get("matmul"):
            worker.answer({"flops_per_s": _matmul_rate(pl_module.policy)})
            worker.asked()
        self._computed, self._start = 0, time.perf_counter()

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: Any, *args: Any
    ) -> None:
        seconds, policy = time.perf_counter() - self._start, pl_module.policy
        turns = [t for g in outputs["groups"] for m in g.members for t in m.turns]
        replies = [turn.reply for turn in turns]
        # A constrained reply's end is forced, so the peer need not sample it.
        lengths = [trained_tokens([turn]) or 1 for turn in turns]
        tree, sites = TokenTree(), set()
        for reply, length in zip(replies, lengths, strict=True):
            sites |= set(tree.add(reply.prompt_ids + reply.ids[: length - 1])[-length:])
        logged, lora = trainer.callback_metrics, getattr(policy.model, "active_peft_config", None)
        worker.answer(
            {
                "seconds": seconds,
                "phases": {k[5:]: float(v) for k, v in logged.items() if k.startswith("time/")},
                "computed_tokens": self._computed,
                "distinct_tokens": len(tree),
                "attention_pairs": sum(tree.positions) + len(tree),
                "prompt_tokens": sum(len(reply.prompt_ids) for reply in replies),
                "reply_tokens": sum(lengths),
                "flops": _flops(policy, len(tree), len(sites)),
                "model": policy.base.name_or_path,
                "dtype": str(policy.dtype).removeprefix("torch."),
                "lora": lora and [lora.r, lora.lora_alpha, sorted(lora.target_modules)],
                "turns": [[r.prompt, n] for r, n in zip(replies, lengths, strict=True)],
            }
        )

    def _count(self, layer: Any, inputs: tuple[torch.Tensor]) -> None:
        self._computed += inputs[0].numel()


def _flops(policy: Any, tokens: int, sites: int) -> int:
    """Each distinct token, through the frozen matrices: sampled, forward and backward."""
    head = policy.base.get_output_embeddings().weight
    frozen = (w for name, w in policy.base.named_parameters() if "lora_" not in name)
    body = sum(
        weight.numel() for weight in frozen if weight.ndim == 2 and weight.shape != head.shape
    )
    return int(3 * 2 * (body * tokens + head.numel() * sites))


def _matmul_rate(policy: Any) -> float:
    """The best of several products of two large matrices."""
    side, times = 2048 if policy.device.type == "cpu" else 8192, []
    matrix = torch.randn(side, side, device=policy.device).to(policy.dtype)
    for _ in range(10):
        start = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        times.append(time.perf_counter() - start)
    return 2 * side**3 / min(times)


if __name__ == "__main__":
    paced = ["--trainer.callbacks+=benchmarks.ours.Paced", "--trainer.max_steps=1000000"]
    sys.exit(main.main(["fit", *paced, *sys.argv[1:]]))

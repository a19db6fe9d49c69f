"""The back end on a CPU: packed weights for any model, and our kernels for those that they suit."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from mage_pl.core.messages import Tokens
from mage_pl.model.backend import Backend, CudaBackend, Plan
from mage_pl.model.cpu import build, operations, packing
from mage_pl.model.cpu import layers as lean
from mage_pl.model.cpu.decoding import Decoder, linears
from mage_pl.model.cpu.products import Product
from mage_pl.model.cpu.tape import Tape
from mage_pl.model.cpu.tree_attention import Paths, Tiles
from mage_pl.model.pool import Pool
from mage_pl.model.shards import layers
from mage_pl.model.tree import Path, TokenTree, visibility

if TYPE_CHECKING:
    from mage_pl.model.policy import Policy


class Backends:
    """Gives a policy its back end, on whichever device it is by then."""

    def __init__(self, policy: "Policy") -> None:
        suits = policy.settings.lora and policy.attends_by_blocks and lean.suits(policy.base)
        self._tape = Tape(layers(policy.base), policy.dtype) if suits else None
        for layer in layers(policy.base) if suits else ():
            lean.adopt(layer)

    def of(self, policy: "Policy") -> Backend:
        if self._tape and build.available(policy.device, policy.dtype):
            return KernelBackend(policy, self._tape)
        return {"cpu": CpuBackend, "cuda": CudaBackend}.get(policy.device.type, Backend)(policy)


class CpuBackend(Backend):
    few_queries, _kernels = 0, False  # here it is the arithmetic that takes the time

    def _faster(self) -> Iterator[tuple[nn.Module, Any]]:
        if not packing.available(dtype := self._policy.dtype):
            return super()._faster()
        return packing.forwards(self._policy.base, dtype, self._kernels)


class KernelBackend(CpuBackend):
    log_probs, _kernels = operations.LogProbs, True

    def __init__(self, policy: "Policy", tape: Tape) -> None:
        super().__init__(policy)
        self._tape = tape
        self._decoders: dict[Any, Decoder] = {}

    def pack(self) -> None:
        super().pack()
        ours = {key: one for key, one in self._forwards.items() if type(one) is Product}
        for layer in layers(self._policy.base):
            if all(linear in ours for linear in linears(layer)):
                self._decoders[layer] = Decoder(layer, ours, self._policy.dtype)

    def recording(self, gigabytes: float) -> AbstractContextManager[None]:
        return self._tape.recording(gigabytes)

    def weights_changed(self) -> None:
        self._tape.erase()

    def sampling_pass(
        self, tree: TokenTree, paths: Sequence[Path], queries: list[int], first_new: int, pool: Pool
    ) -> Plan:
        pool.point(torch.tensor(queries), len(tree))
        ends = sorted(paths, key=lambda path: path[-1])
        attend = Paths(ends) if len(queries) == len(paths) else Tiles(*visibility(paths, queries))
        own = not self._policy.is_snapshot
        record = self._tape.recorder(tree, first_new, len(queries)) if own else None
        return lean.Pass(attend, lean.plainly, pool, record, self._decoders)

    def whole_pass(self, tree: TokenTree, rows: Sequence[Tokens], paths: Sequence[Path]) -> Plan:
        trains = torch.is_grad_enabled()  # else it may be the reference, with other weights
        project = self._tape.player(rows, paths, len(tree)) if trains else lean.plainly
        return lean.Pass(Tiles(*visibility(paths, range(len(tree)))), project)

"""How a policy's passes are computed on any device. `cpu/backend.py` has a CPU's faster ways."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mage_pl.core.messages import Tokens
from mage_pl.model import attention, flex, logits
from mage_pl.model.pool import Pool
from mage_pl.model.tree import Path, TokenTree, visibility

if TYPE_CHECKING:
    from mage_pl.model.policy import Policy


class Plan(Protocol):
    """What the layers are told of one pass over a token tree."""

    @property
    def mask(self) -> Tensor: ...


class Backend:
    log_probs: Any = logits.LogProbs
    block_size: int | None = None  # of queries; None for whichever needs the least work
    # So few queries read the keys where they lie: their scores are less to move than a copy.
    few_queries = 16

    def __init__(self, policy: "Policy") -> None:
        self._policy = policy
        self._forwards: dict[nn.Module, Any] = {}

    def pack(self) -> None:
        """Copy the present weights into the form from which sampling is fastest."""
        self._forwards = {} if self._policy.is_snapshot else dict(self._faster())

    @contextmanager
    def packed(self) -> Iterator[None]:
        """Use that copy. A snapshot shares the policy's layers, so this is held pass by pass."""
        for layer, forward in self._forwards.items():
            vars(layer)["forward"] = forward
        try:
            yield
        finally:
            for layer in self._forwards:
                del vars(layer)["forward"]

    def recording(self, gigabytes: float) -> AbstractContextManager[None]:
        """Keep what sampling computes, if the update can use it."""
        return nullcontext()

    def weights_changed(self) -> None:
        """What was recorded no longer holds."""

    def sampling_pass(
        self, tree: TokenTree, paths: Sequence[Path], queries: list[int], first_new: int, pool: Pool
    ) -> Plan:
        """For `queries`: the nodes from `first_new` on, and the end of each path."""
        policy, (keys, visible) = self._policy, visibility(paths, queries)
        if policy.attends_by_blocks and len(queries) <= self.few_queries:
            in_tree = np.zeros((len(queries), len(tree)), dtype=bool)
            in_tree[:, keys] = visible
            pool.point(policy.tensor(queries), len(tree))
            return attention.in_place(in_tree, policy.dtype, policy.device)
        blocks = replace(self._blocks(visible), gathered=True)
        pool.point(policy.tensor(queries), len(tree), policy.tensor(keys)[blocks.keys])
        return blocks

    def whole_pass(self, tree: TokenTree, rows: Sequence[Tokens], paths: Sequence[Path]) -> Plan:
        """For all nodes of a tree that is numbered depth first."""
        return self._blocks(visibility(paths, range(len(tree)))[1])

    def _blocks(self, visible: Any) -> attention.Blocks:
        policy = self._policy
        size = self.block_size if policy.attends_by_blocks else len(visible)
        return attention.plan(visible, policy.dtype, policy.device, size)

    def _faster(self) -> Iterator[tuple[nn.Module, Any]]:
        """Linear layers, each with its own forward: autocast would cast them for every token."""
        dtype = self._policy.dtype
        for layer in self._policy.base.modules():
            if type(layer) is nn.Linear and layer.weight.dtype != dtype:
                weight = layer.weight.detach().to(dtype)
                yield layer, partial(functional.linear, weight=weight, bias=layer.bias)


class CudaBackend(Backend):
    def __init__(self, policy: "Policy") -> None:
        super().__init__(policy)
        # cuDNN plans its attention anew for every shape, and nearly every pass has a new one.
        torch.backends.cuda.enable_cudnn_sdp(False)

    def whole_pass(self, tree: TokenTree, rows: Sequence[Tokens], paths: Sequence[Path]) -> Plan:
        policy = self._policy
        if policy.attends_by_blocks:
            config = policy.base.config.get_text_config()
            width = config.hidden_size // config.num_attention_heads
            if flex.works(policy.device, policy.dtype, getattr(config, "head_dim", None) or width):
                return flex.FlexBlocks(paths, policy.device)
        return super().whole_pass(tree, rows, paths)

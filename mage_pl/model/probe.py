"""Tries each faster way through a model on a few tokens, against the model's own forward pass.

It runs in float32, where a fault stands far above rounding, and on few layers, so that it is quick.
"""

import copy
import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from mage_pl.core.errors import ConfigError
from mage_pl.core.messages import Tokens
from mage_pl.model import attention, reach
from mage_pl.model.backend import Backend
from mage_pl.model.pool import Pool
from mage_pl.model.rows import Rows
from mage_pl.model.shards import layers
from mage_pl.model.tree import TokenTree

if TYPE_CHECKING:
    from mage_pl.model.policy import Policy

log = logging.getLogger(__name__)
_TOLERANCE = 1e-4  # as a share of the range of the log-probabilities
_Found = Iterator[tuple[Tokens, Tensor]]  # a prefix of a text, and the logits that follow it


@torch.no_grad()
def narrow(policy: "Policy") -> None:
    """Switch off each of the policy's fast paths that does not give the plain log-probabilities."""
    trial = copy.copy(policy)
    trial.dtype = torch.float32
    for skipping in (True, False):  # a layer may need what an earlier one left for it
        with _reduced(policy.base, skipping):
            try:
                probe = _Probe(trial)
            except Exception as error:
                fault = error
                continue
            probe.narrow()
        for name in ("uses_tree", "attends_by_blocks", "reuses_rows", "joins_rows"):
            setattr(policy, name, getattr(trial, name))
        return
    raise ConfigError(f"model.policy: '{policy.settings.name}' fails on a text: {fault}") from fault


class _Probe:
    def __init__(self, policy: "Policy") -> None:
        self._policy, size = policy, len(policy.tokenizer)
        size = min(size, getattr(policy.base.config.get_text_config(), "vocab_size", size))
        stem = [(37 * n + 5) % size for n in range(15)]
        pad: Any = getattr(policy.base.config.get_text_config(), "pad_token_id", None)
        stem[1] = pad if pad in range(size) else stem[1]  # some models count it as no position
        texts = stem[:8], stem[:3] + stem[8:11], stem[11:]
        self._texts = sorted(
            tuple(text[: int(min(policy.context, policy.switch, 8))]) for text in texts
        )
        self._read_plainly()

    def narrow(self) -> None:
        policy, model = self._policy, self._policy.base
        if not self._agrees(self._padded_rows):
            model.set_attn_implementation("eager")
            self._read_plainly()
            if not self._agrees(self._padded_rows):
                raise ConfigError(
                    f"model.policy.name: '{policy.settings.name}' is not a causal language model: "
                    "what it gives for a token depends on the tokens that follow"
                )
        if policy.uses_tree and attention.adopt(model):
            policy.attends_by_blocks = True
            if self._agrees(self._tree):
                return
            model.set_attn_implementation("sdpa")
        policy.attends_by_blocks = False
        policy.uses_tree = policy.uses_tree and self._agrees(self._tree)
        if not policy.uses_tree:
            policy.joins_rows = not reach.counts_columns(model) and self._agrees(self._joined_rows)
            policy.reuses_rows = policy.joins_rows or self._agrees(self._cached_rows)

    def _read_plainly(self) -> None:
        self._plain: dict[Tokens, Tensor] = {}
        for text in self._texts:
            logits = self._policy.base(
                input_ids=self._policy.tensor([text]), use_cache=False
            ).logits[0]
            # Where two texts share a prefix, the first one's value is held against the second.
            self._plain = {text[: n + 1]: row for n, row in enumerate(logits)} | self._plain

    def _agrees(self, way: Callable[[], _Found]) -> bool:
        try:
            prefixes, logits = zip(*way(), strict=True)
            ours = torch.stack(logits).log_softmax(-1)
            plain = torch.stack([self._plain[ids] for ids in prefixes]).log_softmax(-1)
            counted = plain[plain > -1e4]  # a model may rule tokens out
            spread = (counted.max() - counted.min()).item() if len(counted) else 0
            gap = (ours - plain).nan_to_num(0, 0, 0)[plain > -1e4].abs()
            if gap.le(_TOLERANCE * spread).all() and ours.isnan().equal(plain.isnan()):
                return True
            log.debug("%s is off by %.2g.", way.__name__, gap.max())
        except Exception as error:  # whatever a model makes of inputs that it was not built for
            log.debug("%s fails: %r", way.__name__, error)
        return False

    def _padded_rows(self) -> _Found:
        sites = [(row, n) for row, text in enumerate(self._texts) for n in (2, len(text) - 1)]
        logits = self._policy.row_logits(self._texts, sites)
        return zip((self._texts[row][: n + 1] for row, n in sites), logits, strict=True)

    def _tree(self) -> _Found:
        """As the update computes it, and as the sampler does: a prompt, more of it, and a token."""
        policy, texts, backend = self._policy, self._texts, Backend(self._policy)
        backend.block_size = 2  # a model that drops our blocks would pass with a single one
        paths = list(map((tree := TokenTree()).add, texts))
        plan, ends = backend.whole_pass(tree, texts, paths), [path[-1] for path in paths]
        yield from zip(texts, policy.tree_logits(tree, range(len(tree)), plan, ends), strict=True)
        tree, pool = TokenTree(), Pool(policy.dtype)
        for end in (2, -1, None):
            first, cut = len(tree), [text[:end] for text in texts]
            paths = list(map(tree.add, cut))
            queries = sorted({*range(first, len(tree)), *(path[-1] for path in paths)})
            plan = backend.sampling_pass(tree, paths, queries, first, pool)
            keep = [queries.index(path[-1]) for path in paths]
            yield from zip(cut, policy.tree_logits(tree, queries, plan, keep, pool), strict=True)

    def _cached_rows(self, joined: bool = False) -> _Found:
        policy, batches = self._policy, []
        for text in self._texts:
            rows, logits = Rows.start(policy, [text[:-2]] * 2)
            assert rows is not None, "it has no cache of a kind that we know"
            rows.follow(policy, [text[:-1]])
            batches.append((rows, [text]))
            yield text[:-2], logits[1]
        if joined:
            batches[0][0].join([rows for rows, _ in batches[1:]])
            batches = [(batches[0][0], self._texts)]
        for rows, texts in batches:
            yield from zip(rows.sequences, rows.compute(policy), strict=True)
            rows.follow(policy, texts[::-1])
            yield from zip(rows.sequences, rows.compute(policy), strict=True)

    def _joined_rows(self) -> _Found:
        return self._cached_rows(joined=True)


@contextmanager
def _reduced(model: Any, skipping: bool) -> Iterator[None]:
    """The model in float32, and if `skipping`, with only the first and last layer of each kind."""
    kinds: dict[Any, list[Any]] = {}
    for layer in layers(model) if skipping else ():
        parts = [(type(part), getattr(part, "layer_type", None)) for part in layer.modules()]
        kinds.setdefault(repr(parts), []).append(layer)
    with ExitStack() as undo:
        undo.enter_context(torch.autocast(model.device.type, enabled=False))  # a step's may be on
        last: list[Any] = [None]  # a layer that is skipped gives what the one before it gave
        unused = set()
        for same in kinds.values():
            for layer in {same[0], same[-1]}:
                undo.enter_context(layer.register_forward_hook(lambda *io: last.append(io[2])))
            for layer in same[1:-1]:
                vars(layer)["forward"] = lambda *args, **kwargs: last[-1]
                undo.callback(vars(layer).pop, "forward")
                unused |= {*layer.parameters()}
        for weight in {*model.parameters()} - unused:
            if weight.is_floating_point():
                undo.callback(setattr, weight, "data", weight.data)
                weight.data = weight.data.float()
        yield

"""Chooses what is trained: the language model alone, whole or through LoRA adapters."""

import re
import warnings
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import peft
import torch
from peft.tuners import lora
from torch import nn
from transformers.pytorch_utils import Conv1D

from mage_pl.core.errors import ConfigError
from mage_pl.core.settings import LoraSettings

CONFIG = "adapter_config.json"
_ADAPTABLE = nn.Linear | nn.Embedding | Conv1D


def require_layers(model: Any, targets: list[str]) -> None:
    layers = [f".{name}" for name, layer in model.named_modules() if isinstance(layer, _ADAPTABLE)]
    for target in targets:
        if not any(name.endswith(f".{target}") for name in layers):
            known = ", ".join(sorted({name.rpartition(".")[2] for name in layers}))
            raise ConfigError(f"model.policy.lora.targets: no layer '{target}'; there are: {known}")


def fresh(model: Any, settings: LoraSettings, trained: Collection[str]) -> Any:
    """New adapters. `trained` names a checkpoint's weights, whose layers get theirs in any case."""
    named = settings.targets or []
    wanted = tuple(f".{target}" for target in named)
    routers = {name for name in _routers(model) if not f".{name}".endswith(wanted)}
    stored = "\n".join(trained)
    spared = {name for name in routers | _idle_layers(model) if f".{name}.lora_" not in stored}
    config = peft.LoraConfig(
        task_type="CAUSAL_LM",
        r=settings.rank,
        lora_alpha=settings.alpha,
        target_modules=named or "all-linear",
        exclude_modules=sorted(spared) or None,
        fan_in_fan_out=any(isinstance(layer, Conv1D) for layer in model.modules()),
    )
    try:
        with warnings.catch_warnings():  # of names that were not in its way, and of what we handle
            warnings.filterwarnings("ignore", ".*(exclude_modules|tie_word_embeddings)")
            adapted = peft.get_peft_model(model, config)
    except ValueError as error:
        raise ConfigError(f"model.policy.lora: {error}") from error
    config = adapted.active_peft_config
    for name in spared:  # where a router is no linear layer, PEFT adapts its bare weight
        if isinstance(wrapper := model.get_submodule(name), lora.ParamWrapper):
            model.set_submodule(name, wrapper.get_base_layer())
            weight = f"{name}.{wrapper.parameter_name}"
            config.target_parameters = [
                t for t in config.target_parameters if not weight.endswith(t)
            ]
    return _uncast(adapted)


def read_config(folder: Path, continued: bool) -> Any:
    """A PEFT folder's settings. An adapter that is not `continued` is merged into its base."""
    if not (folder / CONFIG).is_file():
        raise ValueError(f"it has no {CONFIG}" if folder.is_dir() else "there is no such folder")
    config = peft.PeftConfig.from_pretrained(str(folder))
    if config.is_prompt_learning or config.task_type not in (None, "CAUSAL_LM"):
        raise ValueError("it does not adapt the weights of a causal language model")
    if continued and not isinstance(config, peft.LoraConfig):
        raise ValueError("only LoRA is trained on; with `lora: null` it is merged into the model")
    config.inference_mode = False
    return config


def stored(model: Any, folder: Path, continued: bool) -> Any:
    """The model with the folder's adapter: as its own to train on, or merged in."""
    with warnings.catch_warnings(action="ignore"):
        adapted = peft.get_peft_model(model, read_config(folder, continued))
        found = adapted.load_adapter(str(folder), "default", is_trainable=True, torch_device="cpu")
    if odd := [*found.missing_keys, *found.unexpected_keys]:
        raise ValueError(f"it is of another model, as {odd[0]} shows")
    return _uncast(adapted) if continued else merged(adapted).requires_grad_()


def merged(adapted: Any) -> Any:
    """The plain model. Tied embeddings part if one is adapted, or the other would change too."""
    model = adapted.get_base_model()
    ends = model.get_input_embeddings(), model.get_output_embeddings()
    if not all(isinstance(end, _ADAPTABLE | None) for end in ends):
        head = getattr(ends[1], "base_layer", ends[1])
        if isinstance(head, nn.Linear):
            head.weight = nn.Parameter(head.weight.detach().clone(), requires_grad=False)
        for config in (model.config, model.config.get_text_config()):
            config.tie_word_embeddings = False
    with warnings.catch_warnings(action="ignore"):  # of the tie
        return adapted.merge_and_unload()


def is_plain(layer: Any) -> bool:
    """Whether it is a linear layer, with at most the adapter `scaling * B @ A`."""
    if type(layer) is lora.Linear:
        odd = layer.lora_variant or any(layer.lora_bias.values())
        return not odd and is_plain(layer.base_layer)
    return type(layer) is nn.Linear


def freeze_idle(model: Any, trained: Collection[str]) -> None:
    """Weights that text never meets get no gradient, at which DDP would stop."""
    used, stored = _used(model)[0], "\n".join(trained) + "\n"
    for name, weight in model.named_parameters():
        if weight not in used and "expert" not in name and f".{name}\n" not in stored:
            weight.requires_grad_(False)


def _idle_layers(model: Any) -> set[str]:
    """Such as those of a vision tower. An expert that is idle now may serve the next token."""
    weights, called = _used(model)
    return {
        name
        for name, layer in model.named_modules()
        if isinstance(layer, _ADAPTABLE) and "expert" not in name
        if layer not in called or (layer.weight.requires_grad and layer.weight not in weights)
    }


def _used(model: Any) -> tuple[set[torch.Tensor], set[nn.Module]]:
    """The trainable weights on which a text's logits depend, and the modules that are called."""
    called: set[nn.Module] = set()
    watch = nn.modules.module.register_module_forward_pre_hook(lambda layer, _: called.add(layer))
    with watch, torch.inference_mode(False), torch.enable_grad():
        nodes = [model(input_ids=torch.tensor([[2, 3]]), use_cache=False).logits.grad_fn]
    seen = set()
    while nodes:
        if (node := nodes.pop()) is not None and node not in seen:
            seen.add(node)
            nodes += [before for before, _ in node.next_functions]
    return {node.variable for node in seen if hasattr(node, "variable")}, called


def _routers(model: Any) -> Iterator[str]:
    """The modules that choose among experts, and those within them."""
    for name, block in model.named_modules():
        children = dict(block.named_children())
        pattern = "router|^(gate|wg)$" if any("expert" in key for key in children) else "router"
        for key in filter(re.compile(pattern).search, children):
            yield from dict(children[key].named_modules(prefix=f"{name}.{key}".lstrip(".")))


def _uncast(adapted: Any) -> Any:
    for layer in adapted.modules():
        if isinstance(layer, lora.Linear):  # autocast would only cast them back
            layer.cast_input_dtype_enabled = False
    return adapted

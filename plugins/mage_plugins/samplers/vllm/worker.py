"""Runs inside vLLM's workers, as their `--worker-extension-cls`. It imports nothing of ours."""

from typing import Any


class Worker:
    def load_folder(self: Any, folder: str) -> None:
        """vLLM's own reload, which on a CPU leaves a tied output layer's packed copy as it was."""
        from vllm.model_executor.layers.vocab_parallel_embedding import ParallelLMHead

        self.reload_weights(weights_path=folder)
        for layer in self.model_runner.get_model().modules():
            if isinstance(layer, ParallelLMHead) and self.device.type == "cpu":
                layer.quant_method.process_weights_after_loading(layer)

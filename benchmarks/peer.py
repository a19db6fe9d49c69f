"""TRL's GRPOTrainer, sampling and training on the turns that we played."""

import tempfile
import time
from collections.abc import Sequence
from typing import Any

import peft
import torch
import transformers
from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer
from trl.trainer.utils import RepeatSampler

from benchmarks import worker

_GENERATED_AT_ONCE = 64


class _Replaying(GRPOTrainer):
    """Takes each row once, and gives it a reply of its recorded length."""

    lengths: Sequence[int]
    sampling_seconds = 0.0

    def _get_train_sampler(self, dataset: Any = None) -> Any:
        rows, repeats = len(self.train_dataset), self.args.steps_per_generation
        return RepeatSampler(self.train_dataset, 1, rows, repeats, shuffle=False)

    def _generate_single_turn(self, prompt_ids: list[list[int]], *args: Any, **kwargs: Any) -> Any:
        """Rows of like length go together, which spares it padding."""
        start = time.perf_counter()
        replies: dict[int, list[int]] = {}
        for length in set(self.lengths):
            rows = [row for row, wanted in enumerate(self.lengths) if wanted == length]
            rows.sort(key=lambda row: len(prompt_ids[row]))
            self.generation_config.max_new_tokens = length
            for first in range(0, len(rows), _GENERATED_AT_ONCE):
                some = rows[first : first + _GENERATED_AT_ONCE]
                made = super()._generate_single_turn([prompt_ids[r] for r in some], *args, **kwargs)
                replies |= dict(zip(some, made[0], strict=True))
        self.sampling_seconds = time.perf_counter() - start
        self.tokens = sum(map(len, prompt_ids)), sum(map(len, replies.values()))
        return [replies[row] for row in range(len(prompt_ids))], None, None


class _Stopwatch(transformers.TrainerCallback):
    def on_step_begin(self, *args: Any, **kwargs: Any) -> None:
        self._start = time.perf_counter()

    def on_step_end(self, *args: Any, **kwargs: Any) -> None:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        self.seconds = time.perf_counter() - self._start


def _load(asked: worker.Message) -> tuple[Any, Any]:
    name, (rank, alpha, targets) = asked["model"], asked["lora"]
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=asked["dtype"])
    lora = peft.LoraConfig(task_type="CAUSAL_LM", r=rank, lora_alpha=alpha, target_modules=targets)
    return peft.get_peft_model(model, lora), transformers.AutoTokenizer.from_pretrained(name)


def _varying(completions: list[str], **columns: Any) -> list[float]:
    return [float(row % 2) for row in range(len(completions))]


def _step(model: Any, tokenizer: Any, asked: worker.Message, folder: str) -> worker.Message:
    """The rows beyond a whole number of micro-batches are left out, in its favour."""
    size = asked["micro_batch"]
    prompts, lengths = zip(*asked["turns"][: len(asked["turns"]) // size * size], strict=True)
    stopwatch = _Stopwatch()
    settings = GRPOConfig(
        output_dir=folder,
        max_steps=1,
        per_device_train_batch_size=size,
        gradient_accumulation_steps=len(prompts) // size,
        num_generations=2,
        max_completion_length=max(lengths),
        generation_kwargs={"eos_token_id": len(tokenizer)},  # no token ends a reply
        use_transformers_continuous_batching=asked["continuous"],
        transformers_continuous_batching_config={"num_blocks": 256, "max_batch_tokens": 1024},
        beta=0.0,
        bf16=asked["dtype"] == "bfloat16" and asked["autocast"],
        use_cpu=not torch.cuda.is_available(),
        gradient_checkpointing=False,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    dataset = Dataset.from_dict({"prompt": prompts})
    trainer = _Replaying(
        model, _varying, settings, dataset, processing_class=tokenizer, callbacks=[stopwatch]
    )
    trainer.lengths, trainer.eos_token_ids = lengths, [len(tokenizer)]
    trainer.train()
    trainer.accelerator.unwrap_model(model, keep_fp32_wrapper=False)
    sampling = trainer.sampling_seconds
    return {
        "seconds": stopwatch.seconds,
        "phases": {"rollout": sampling, "update": stopwatch.seconds - sampling},
        "prompt_tokens": trainer.tokens[0],
        "reply_tokens": trainer.tokens[1],
    }


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    loaded = None
    with tempfile.TemporaryDirectory() as scratch:
        while message := worker.asked():
            loaded = loaded or _load(message)
            worker.answer(_step(*loaded, message, scratch))

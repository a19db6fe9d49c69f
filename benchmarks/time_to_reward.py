"""Ours and TRL's GRPOTrainer learn `examples/sums`: validation reward against training time."""

import argparse
import json
import os
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.worker import ALLOCATOR

EXAMPLE = Path(__file__).resolve().parents[1] / "examples/sums"
Curve = list[tuple[float, float]]  # seconds of training, with validation left out; and the reward


def ours(flags: list[str], folder: str) -> Curve:
    from mage_pl.cli.main import main
    from mage_pl.report.curves import read_curves

    if main(["fit", *flags, f"--trainer.default_root_dir={folder}"]):
        raise SystemExit(1)
    curves = read_curves(Path(folder))
    phases = [curve for tag, curve in curves.items() if tag.startswith("time/")]
    return [
        (sum(taken for phase in phases for step, taken in phase.items() if step < steps), reward)
        for steps, reward in curves["val_reward/last_episode"].items()
    ]


def peer(flags: list[str], folder: str) -> Curve:
    """With the settings of our config."""
    import datasets
    import peft
    import torch
    import transformers
    import trl

    from mage_pl.config.sections import Config
    from mage_pl.model import hardware

    config = Config.of(flags)
    data, model, task = config.data, config.model, runpy.run_path(str(EXAMPLE / "task.py"))
    env: Any = data.env
    rewards, limit = [task[name] for name in env.rewards], model.rollout.action.max_tokens
    train, held = (
        [json.loads(line) for line in (EXAMPLE / f"data/{name}.jsonl").read_text().splitlines()]
        for name in ("train", "validation")
    )
    curve: Curve = []

    @torch.no_grad()
    def validate() -> float:
        words = trainer.processing_class
        how = {"add_generation_prompt": True, "padding": True, "return_tensors": "pt"}
        asked = words.apply_chat_template([row["prompt"] for row in held], **how)
        made = trainer.model.generate(**asked, max_new_tokens=limit, do_sample=False)
        rows, end = made[:, asked["input_ids"].shape[1] :].tolist(), words.eos_token_id
        ids = [row[: row.index(end) + 1] if end in row else row for row in rows]
        chats = [[{"content": words.decode(row, skip_special_tokens=True)}] for row in ids]
        given = {"completions": chats, "completion_ids": ids, "answer": [r["answer"] for r in held]}
        return sum(w * fmean(f(**given)) for f, w in zip(rewards, env.reward_weights, strict=True))

    class Timed(transformers.TrainerCallback):
        seconds = 0.0

        def on_train_begin(self, *args: Any, **kwargs: Any) -> None:
            curve.append((0.0, validate()))

        def on_step_begin(self, *args: Any, **kwargs: Any) -> None:
            self.seconds -= time.perf_counter()

        def on_step_end(self, args: Any, state: Any, *rest: Any, **kwargs: Any) -> None:
            self.seconds += time.perf_counter()
            if state.global_step % config.trainer["val_check_interval"] == 0:
                curve.append((self.seconds, validate()))

    settings = trl.GRPOConfig(
        output_dir=folder,
        seed=config.seed(),
        max_steps=config.trainer["max_steps"],
        per_device_train_batch_size=data.group_size,
        gradient_accumulation_steps=data.groups,
        num_generations=data.group_size,
        max_completion_length=limit,
        reward_weights=env.reward_weights,
        learning_rate=model.optimizer.lr,
        lr_scheduler_type="constant",
        epsilon_high=0.28,
        model_init_kwargs={"dtype": hardware.dtype(hardware.best_precision("cpu"))},
        bf16=False,
        use_cpu=True,
        gradient_checkpointing=False,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    lora: Any = model.policy.lora
    adapter = peft.LoraConfig(r=lora.rank, lora_alpha=lora.alpha, target_modules="all-linear")
    rows = datasets.Dataset.from_list(train)
    trainer = trl.GRPOTrainer(
        model.policy.name, rewards, settings, rows, peft_config=adapter, callbacks=[Timed()]
    )
    trainer.train()
    return curve


def plot(curves: dict[str, Curve], file: Path) -> None:
    from matplotlib.figure import Figure

    axes = (figure := Figure((6, 3), layout="constrained")).subplots()
    for name, curve in curves.items():
        axes.plot(*zip(*curve, strict=True), marker="o", label=name)
    axes.set(xlabel="Seconds of training", ylabel="Validation reward")
    axes.legend()
    figure.savefig(file, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags are `mage fit`'s.")
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--side", choices=["ours", "peer"], help="run one side, in this process")
    options, flags = parser.parse_known_args()
    if options.side:
        every = ["--trainer.val_check_interval=4", "--trainer.num_sanity_val_steps=0"]
        flags = [f"--config={EXAMPLE / 'config.yaml'}", *every, *flags]
        with tempfile.TemporaryDirectory() as folder:
            print(json.dumps({"ours": ours, "peer": peer}[options.side](flags, folder)))
        return
    curves = {}
    for name, side in (("mage-pl", "ours"), ("TRL", "peer")):
        command = [sys.executable, "-m", "benchmarks.time_to_reward", f"--side={side}", *flags]
        printed = subprocess.check_output(command, env=os.environ | ALLOCATOR, text=True)
        curves[name] = json.loads(printed.splitlines()[-1])
    (seconds, reward), start = curves["TRL"][-1], curves["TRL"][0]
    curves["mage-pl"].insert(0, start)  # both begin with the same weights
    reached = next((taken for taken, own in curves["mage-pl"] if own >= reward - 1e-6), None)
    if options.plot:
        plot(curves, options.plot)
    print(json.dumps({"reward": reward, "peer": seconds, "ours": reached, "curves": curves}))


if __name__ == "__main__":
    main()

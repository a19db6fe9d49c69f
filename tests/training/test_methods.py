"""Each later method resumes exactly, is the same on two ranks, and is reported."""

from pathlib import Path

import torch
from helpers import read_rollouts
from runs import launch, state, weights
from training.test_parallel import over

METHODS = {
    "packs": ["--model.rollout.episodes=2", "--data.panels=null"],
    "self_play": [],
    "off_context": ["--data.env.distance=[2, 3]"],
    "distill": ["--model.loss.policy.teacher_rate=0.3"],
    "histories": [],
    "mr_search": ["--config=small/kuhn", "--config=baselines/mr_search"],
}
FEW = "{exact: false, tasks: 2}"


def job(name, folder, steps):
    own = METHODS[name] if name == "mr_search" else [f"--config=small/{name}", *METHODS[name]]
    data = f"--data={{groups: 3, group_size: 3, validation: {FEW}, test: {FEW}}}"
    start = [] if name == "self_play" else ["--model.warm_start={steps: 1, tasks: 2}"]
    # With a smaller eps, Adam turns the rounding noise of a zero gradient into whole steps.
    model = "--model.optimizer.eps=1e-4", "--model.policy.scratch.width=16"
    place = f"--trainer.default_root_dir={folder}", f"--trainer.max_steps={steps}"
    kept = "--run.rollouts_every=1", "--trainer.accelerator=cpu"
    return ["fit", *own, data, *start, *model, *place, *kept]


def test_methods_resume_agree_on_two_ranks_and_are_reported(mage):
    strategies = dict(zip(METHODS, ("ddp", "fsdp", "ddp", "fsdp", "ddp", "ddp"), strict=True))
    launch([[*job(n, f"{n}-two", 2), *over(s, 2)] for n, s in strategies.items()], 1, 2)
    for name in METHODS:
        for folder, steps in ((name, 2), (f"{name}-halves", 1), (f"{name}-halves", 2)):
            mage(*job(name, folder, steps))
        torch.testing.assert_close(state(f"{name}-halves"), state(name), atol=0, rtol=0)
        assert read_rollouts(f"{name}-halves") == read_rollouts(name), name
        assert read_rollouts(f"{name}-two") == read_rollouts(name), name
        torch.testing.assert_close(weights(f"{name}-two"), weights(name), atol=2e-5, rtol=0)
        assert any(s["exp_avg"].any() for s in state(name)["optimizer"].values()), name
        mage("test", f"--ckpt_path={name}")
    mage("report", *METHODS, "-o", "report.html")
    page = Path("report.html").read_text()
    assert all(name in page for name in METHODS) and "Sampled exploitability" in page

"""DDP and FSDP, for real, on CPUs over gloo."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import chdir
from pathlib import Path

import psutil
import pytest
import torch
import toys
import yaml
from helpers import ROOT, read_rollouts
from models import save_model
from runs import PATIENCE, finish, free_port, launch, read_until, scalars, started, state, weights

from mage_pl.cli import main
from mage_pl.config import registry

COMMON = [
    *("--config=kuhn_tiny", "--trainer.accelerator=cpu", "--trainer.callbacks+=ranks.Witness"),
    *("--data.validation.tasks=11", "--trainer.max_steps=3", "--model.loss.kl=0.1"),
]
# Groups do not divide evenly, and episodes differ in length. The gradient is always clipped.
CASES = {
    "full": [
        *("--data.groups=5", "--data.curriculum=alternate", "--model.rollout.stop_on_success=true"),
        *("--model.optimizer.micro_batch_tokens=256", "--model.optimizer.max_grad_norm=0.01"),
        "--model.warm_start.steps=1",
    ],
    # With two groups, the third rank has none. Against this opponent some have no signal.
    "lora": [
        *("--data.groups=2", "--data.group_size=2", "--model.policy.lora.rank=4"),
        *("--model.policy.activation_checkpointing=true", "--model.optimizer.minibatch_turns=12"),
        *("--data.population.name=rotating", "--model.normalizer=grpo"),
        "--data.population.opponents=[{name: a, player: random}, {name: b, player: "
        "{name: kuhn_table, open: [0, 0, 0], after_pass: [0, 0, 0], "
        "after_bet: [0, 0, 0], after_pass_bet: [0, 0, 0]}}]",
    ],
}
WIDE = ["--model.policy.scratch.width=256", "--trainer.max_steps=2"]  # it uses the CPU kernels
BY_REPLY = [
    *("--model.loss.policy=gspo", "--model.rollout.reflection={format: plain, max_tokens: 3}"),
    "--trainer.max_steps=1",
]
LAYOUTS = [(strategy, ranks) for strategy in ("ddp", "fsdp") for ranks in (2, 3)]


def fit(case, folder, *flags):
    return ["fit", *COMMON, *CASES[case], f"--trainer.default_root_dir={folder}", *flags]


def over(strategy, devices, nodes=1):
    return [
        f"--trainer.strategy={strategy}",
        f"--trainer.devices={devices}",
        f"--trainer.num_nodes={nodes}",
    ]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Every run that the tests below compare. Two ranks are two nodes; three share one."""
    home = tmp_path_factory.mktemp("runs")
    info = home / "site/toys-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: toys\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(toys.ENTRY_POINTS)
    sampled = ["--data.test.exact=false", "--data.test.tasks=11"]
    with chdir(home), pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(home / "site")
        patch.setattr(os, "environ", os.environ.copy())
        registry._entries.cache_clear()
        for case in CASES:
            assert main.main(fit(case, f"{case}-one")) == 0
            assert (
                main.main(["test", f"--ckpt_path={case}-one", *(sampled if case == "lora" else [])])
                == 0
            )
        tied = [f"--model.policy.name={save_model('gpt2', 'gpt2')}", "--data.groups=2"]
        assert main.main(fit("full", "tied-one", *tied)) == 0
        assert main.main(fit("full", "moved", "--trainer.max_steps=1")) == 0
        assert main.main(fit("lora", "gspo-one", *BY_REPLY)) == 0
        assert main.main(fit("lora", "wide-rows", *WIDE, "--model.policy.token_tree=false")) == 0
        for ranks, (nodes, devices) in {2: (2, 1), 3: (1, 3)}.items():
            jobs = [
                fit("full", "moved", *over("fsdp", devices, nodes), f"--trainer.max_steps={ranks}")
            ]
            for strategy in ("ddp", "fsdp"):
                layout = over(strategy, devices, nodes)
                for case in CASES:
                    folder = f"{case}-{strategy}-{ranks}"
                    jobs.append(fit(case, folder, *layout))
                    jobs.append(
                        [
                            "test",
                            f"--ckpt_path={folder}",
                            "--trainer.accelerator=cpu",
                            *layout,
                            *(sampled if case == "lora" else []),
                        ]
                    )
            if ranks == 2:
                layout = over("fsdp", devices, nodes)
                jobs += [fit("full", "halves", *layout, f"--trainer.max_steps={n}") for n in (2, 3)]
                jobs.append(fit("full", "tied", *layout, *tied))
                jobs.append(fit("lora", "wide", *layout, *WIDE))
                jobs.append(fit("lora", "gspo", *layout, *BY_REPLY))
                jobs.append(fit("lora", "mixed", *layout, "--trainer.precision=bf16-mixed"))
                jobs.append(
                    fit(
                        "full",
                        "mixed-full",
                        *layout,
                        "--trainer.precision=bf16-mixed",
                        "--trainer.max_steps=1",
                    )
                )
            launch(jobs, nodes, devices)
    registry._entries.cache_clear()
    return home


def assert_same_results(*folders):
    """One figure is made of probabilities, which round as the weights do."""
    first, second = (json.loads((folder / "test.json").read_text()) for folder in folders)
    mixes = [
        found["panels"]["in_domain"].pop("sampled_exploitability") for found in (first, second)
    ]
    assert first == second and mixes[0] == pytest.approx(mixes[1], abs=1e-5)


def witnessed(folder):
    return [json.loads(path.read_text()) for path in sorted(folder.glob("rank_*.json"))]


@pytest.mark.parametrize(("strategy", "ranks"), LAYOUTS)
@pytest.mark.parametrize("case", CASES)
def test_ranks_play_and_learn_as_one_does(runs, case, strategy, ranks):
    one, many = runs / f"{case}-one", runs / f"{case}-{strategy}-{ranks}"
    assert read_rollouts(many) == read_rollouts(one)
    torch.testing.assert_close(weights(many), weights(one), atol=1e-4, rtol=0)
    expected, logged = scalars(one), scalars(many)
    for tag in expected:
        if not tag.startswith(("time/", "speed/", "update/computed_tokens")):
            assert logged[tag] == pytest.approx(expected[tag], rel=1e-3, abs=1e-4), tag
    assert_same_results(many, one)
    beliefs = [(seen["plugins"], seen["validation"]) for seen in witnessed(many) + witnessed(one)]
    assert beliefs == [beliefs[-1]] * (ranks + 1)


@pytest.mark.parametrize(
    ("sharded", "one"), [("tied", "tied-one"), ("wide", "wide-rows"), ("gspo", "gspo-one")]
)
def test_tied_embeddings_the_cpu_kernels_and_a_loss_by_reply_shard_too(runs, sharded, one):
    assert read_rollouts(runs / sharded) == read_rollouts(runs / one)
    torch.testing.assert_close(weights(runs / sharded), weights(runs / one), atol=1e-4, rtol=0)


def test_those_runs_are_the_hard_cases(runs):
    full, lora = scalars(runs / "full-one"), scalars(runs / "lora-one")
    assert min(full["update/grad_norm"].values()) > 0.01  # so clipping needs the global norm
    assert len({len(line["turns"]) for line in read_rollouts(runs / "full-one")}) > 2
    assert 0.5 in lora["groups/no_signal"].values()  # the one group of one rank
    assert full["update/kl"][2] > 0 and lora["update/kl"][2] > 0
    moved = weights(runs / "lora-one")
    assert max(weight.abs().max() for name, weight in moved.items() if "lora_B" in name) > 1e-3


@pytest.mark.parametrize("ranks", [2, 3])
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("what", ["parameters", "gradients", "optimizer"])
def test_sharding_cuts_what_each_rank_holds(runs, case, ranks, what):
    whole = witnessed(runs / f"{case}-one")[0][what]
    assert [seen[what] for seen in witnessed(runs / f"{case}-ddp-{ranks}")] == [whole] * ranks
    shares = [seen[what] / whole for seen in witnessed(runs / f"{case}-fsdp-{ranks}")]
    assert sum(shares) == pytest.approx(1)
    assert max(shares) < 1 / ranks + 0.1  # a rank of 4 rows splits over three as 2, 2, 0


def test_a_checkpoint_moves_between_numbers_of_ranks(runs):
    """One step on one rank, one on two, one on three."""
    assert read_rollouts(runs / "moved") == read_rollouts(runs / "full-one")
    torch.testing.assert_close(
        state(runs / "moved"), state(runs / "full-one"), atol=1e-4, rtol=1e-3
    )


def test_a_sharded_run_resumes_bit_for_bit_and_its_checkpoint_opens_on_one_rank(runs, mage):
    torch.testing.assert_close(state(runs / "halves"), state(runs / "full-fsdp-2"), atol=0, rtol=0)
    shutil.copy(runs / "halves/last.ckpt", "last.ckpt")
    mage("test", "--ckpt_path", "last.ckpt", "--data.curriculum", "uniform")
    assert_same_results(Path(), runs / "full-one")


@pytest.mark.parametrize(("mixed", "exact"), [("mixed", "lora-one"), ("mixed-full", "full-one")])
def test_sharding_works_in_mixed_precision(runs, mixed, exact):
    assert {weight.dtype for weight in weights(runs / mixed).values()} == {torch.float32}
    first = [scalars(runs / name)["update/entropy"][0] for name in (mixed, exact)]
    assert first[0] != first[1] and first[0] == pytest.approx(first[1], abs=0.05)


def own_launch(strategy, **variables):
    """Two ranks. Without LOCAL_RANK, `mage fit` starts the second itself."""
    flags = [*over(strategy, 2), "--trainer.max_steps=1000", "--run.checkpoint_every=1000"]
    return started(
        "-m", "mage_pl", "fit", *COMMON, *flags, "--trainer.default_root_dir=run", **variables
    )


def test_a_sigterm_to_one_rank_saves_and_stops_them_all():
    with own_launch("fsdp", SIGNAL="SIGTERM,1,1") as process:
        assert "saved at step 2" in finish(process, 128 + signal.SIGTERM)
    assert state("run")["step"] == 2


def test_play_that_outlasts_the_grace_on_one_rank_is_dropped_by_all():
    meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "WORLD_SIZE": "2"}
    meeting |= {"SIGNAL": "SIGTERM,1,1", "GRACE": "0.01"}
    with (
        own_launch("fsdp", LOCAL_RANK="0", **meeting) as first,
        own_launch("fsdp", LOCAL_RANK="1", **meeting) as second,
    ):
        assert "saved at step 1" in finish(first, 128 + signal.SIGTERM)
        finish(second)


def test_when_a_rank_that_mage_started_dies_the_command_fails():
    with own_launch("ddp") as process:
        read_until(process, "step 1/")
        (child,) = (c for c in psutil.Process(process.pid).children() if "fit" in c.cmdline())
        child.kill()
        assert process.wait(PATIENCE) != 0
        said = process.communicate()[0]
        assert "Traceback" not in said and ("has died" in said or "terminated with" in said)


def test_when_the_first_rank_dies_another_with_no_launcher_to_end_it_exits_with_an_error():
    meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "WORLD_SIZE": "2"}
    with (
        own_launch("fsdp", LOCAL_RANK="0", **meeting) as first,
        own_launch("fsdp", LOCAL_RANK="1", **meeting) as second,
    ):
        read_until(first, "step 1/")
        first.kill()
        said = finish(second, 1)
        assert "another rank has died" in said and "Traceback" not in said


def test_the_slurm_script_starts_a_valid_command_on_every_task(mage):
    Path("srun").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    Path("srun").chmod(0o755)
    job = {
        "PATH": f"{Path.cwd()}:{os.environ['PATH']}",
        "SLURM_JOB_NUM_NODES": "2",
        "SLURM_NTASKS_PER_NODE": "4",
    }
    script = [ROOT / "scripts/slurm.sh", "my run", "--config", "paper/kuhn"]
    words = subprocess.run(
        script, env=job, check=True, capture_output=True, text=True
    ).stdout.splitlines()
    trainer = yaml.safe_load(mage(*words[words.index("mage") + 1 :], "--print_config").out)[
        "trainer"
    ]
    assert [trainer[key] for key in ("default_root_dir", "strategy", "num_nodes", "devices")] == [
        "my run",
        "fsdp",
        2,
        4,
    ]

"""`mage report`, and its page in a browser."""

import json
import math
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml
from helpers import ROOT
from matplotlib.figure import Figure
from playwright.sync_api import sync_playwright
from scipy.stats import ttest_ind
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

from mage_pl.report import findings, plots, tables, transcripts
from mage_pl.report.curves import plot_band, read_curves
from mage_pl.report.runs import read_arms

V1 = ROOT / "tests/formats/v1"
HOSTILE = '</script></svg><img src=x onerror="window.hit=1">{{ 7*7 }} $\\frac{$ <!--'
HOSTILE_FOLDER = "_<b>$\\nope{$ \u4f60"


def write_events(path, rows):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with Path(path).open("wb") as file:
        for time, step, tag, value in rows:
            event = Event(wall_time=time, step=step)
            event.summary.value.add(tag=tag, simple_value=value)
            RecordWriter(file).write(event.SerializeToString())


def copy_run(folder, seed=0, **normalizer):
    shutil.copytree(V1, folder)
    tree = yaml.safe_load(Path(folder, "config.yaml").read_text())
    tree["seed_everything"], tree["trainer"]["default_root_dir"] = seed, folder
    tree["model"]["normalizer"] |= normalizer
    Path(folder, "config.yaml").write_text(yaml.safe_dump(tree))
    return Path(folder)


def edit(path, change):
    first, *_ = path.read_text().splitlines() if path.suffix == ".jsonl" else [path.read_text()]
    change(record := json.loads(first))
    path.write_text(json.dumps(record) + "\n")


def test_a_resumed_runs_later_values_count_and_a_torn_end_is_dropped():
    write_events("run/b/events.out.tfevents.1", [(1, 0, "x", 1), (2, 1, "x", 2), (3, 2, "x", 3)])
    resumed = Path("run/a/events.out.tfevents.2")
    write_events(resumed, [(4, 2, "x", 30), (5, 3, "x", float("nan")), (6, 4, "x", 50)])
    resumed.write_bytes(resumed.read_bytes()[:-6])
    assert read_curves(Path("run")) == {"x": {0: 1, 1: 2, 2: 30}}


def test_a_band_spans_the_seeds_around_their_mean():
    axes = Figure().subplots()
    line = plot_band(axes, [{0: 0, 1: 1, 2: 5}, {0: 2, 1: 3}])
    assert line.get_xydata().tolist() == [[0, 1], [1, 2], [2, 5]]
    corners = {tuple(point) for point in axes.collections[0].get_paths()[0].vertices}
    assert corners == {(0, 0), (0, 2), (1, 1), (1, 3), (2, 5)}


def test_seeds_make_one_arm_and_other_settings_another():
    folders = [
        copy_run("base-seed0"),
        copy_run("heavy/0", step_weight=2),
        copy_run("base-seed1", 1, field_of_a_later_release=True),
        copy_run("heavy/1", 1, step_weight=2),
    ]
    config = folders[2] / "config.yaml"  # what changes only memory and speed splits no arm
    config.write_text(
        config.read_text().replace("  optimizer:\n", "  optimizer:\n    reuse_gb: 0\n")
    )
    arms = read_arms([*folders, folders[0]])
    assert [(arm.name, len(arm.runs)) for arm in arms] == [("base", 2), ("heavy", 2)]


@pytest.mark.parametrize("kept", ["config.yaml", "test.json", "rollouts"])
def test_any_one_file_of_a_first_version_run_is_enough(mage, kept):
    Path("run").mkdir()
    (shutil.copytree if kept == "rollouts" else shutil.copy)(V1 / kept, f"run/{kept}")
    mage("report", "run", "-o", "new/page.html")
    page = Path("new/page.html").read_text()
    assert ("-0.188" in page) == ("Not tested" not in page) == (kept == "test.json")
    assert ("Your card" in page) == (kept == "rollouts")
    assert "http" not in page.replace("http-equiv", "")


def test_every_stored_sample_appears(mage):
    samples = sorted(V1.parent.iterdir())
    mage("report", *samples)
    page = Path("report.html").read_text()
    for sample in samples:
        panel = json.loads((sample / "test.json").read_text())["panels"]["in_domain"]
        assert f"<b>{panel['episodes'][-1]['reward']['mean']:.3f}</b>" in page
        assert f"{sample.name}: training, step" in page


def retested(folder, seed, reward, **normalizer):
    """With today's control, which earns 0.777."""

    def change(results):
        panel = results["panels"]["in_domain"]
        panel |= {"no_memory_prompt": "first_episode", "adapted": reward > 1, "verdict": "So."}
        for own, control in zip(panel["episodes"], panel["no_memory"], strict=True):
            own["reward"] = {"mean": reward, "low": reward - 0.3, "high": reward + 0.4}
            control["reward"]["mean"] = 0.777

    edit(copy_run(folder, seed, **normalizer) / "test.json", change)


def test_the_earlier_control_is_neither_taken_for_todays_nor_averaged_with_it(mage):
    copy_run("runs/0")
    mage("report", "runs")
    page = Path("report.html").read_text()
    assert "with no memory</th>" not in page.replace("Best with no memory", "")
    assert "Gain over no memory" not in page and "One run was tested against an earlier" in page
    retested("runs/1", 1, 2)
    (arm,) = read_arms([Path("runs")])
    facts = tables.facts([arm], "in_domain").rows
    assert facts["\u2026 with no memory"][0].mean == 0.777
    assert facts["\u2026 with empty notes (an earlier control)"][0].mean < 0.5


def test_a_folder_gives_the_runs_below_it_and_how_their_arms_differ(mage):
    for seed, reward in enumerate((1, 2, 3)):
        retested(f"all/base/{seed}", seed, reward)
        retested(f"all/deeper/heavy/{seed}", seed, 2 * reward + 1, step_weight=2)
    shutil.copytree("all/base/0", "all/base/00")  # a copy is no further seed
    Path("all/loop").symlink_to(".")
    Path("all/data").mkdir()
    Path("all/data/test.json").write_text('[{"problem": "1 + 1"}]')
    Path("all/data/config.yaml").write_text("of: another program")
    tags = "update/entropy", "update/kl", "replies/invalid", "replies/tokens"
    write_events("all/base/1/tensorboard/events.out.tfevents.1", [(1, 0, tag, 1) for tag in tags])
    mage("report", "all")
    page = Path("report.html").read_text()
    welch = ttest_ind([3, 5, 7], [1, 2, 3], equal_var=False).confidence_interval()
    assert "heavy &minus; base" in page and "over 3 and 3 seeds" in page
    half = math.hypot(welch.high - 3, 0.3, 0.4)  # the seeds', and each arm's test tasks'
    assert f"<b>+3.000</b> <small>[{3 - half:.3f}, {3 + half:.3f}]" in page
    assert "The agent adapted in 3 of 3 runs" in page and "adapted in 2 of 4 runs" in page
    assert all(f">{title}<" in page for title in plots.HEALTH)
    arms = read_arms([Path("all/base/1"), Path("all/deeper/heavy/1")])
    (lone,) = findings.differences(arms, "in_domain")
    assert lone.figure == pytest.approx({"mean": 3, "low": 2.5, "high": 3.5})
    assert "over test tasks only" in lone.over


def test_the_main_plot_alone(mage):
    mage("report", copy_run(HOSTILE_FOLDER), "-o", "plot.svg")
    texts = set(ElementTree.parse("plot.svg").getroot().itertext())
    assert {
        HOSTILE_FOLDER,
        "Empty notes (an earlier control)",
        "Ceiling in the last episode",
    } <= texts
    mage("report", HOSTILE_FOLDER, "-o", "plot.png")
    assert Path("plot.png").read_bytes().startswith(b"\x89PNG")


def test_transcripts_are_bounded(monkeypatch):
    (path,) = copy_run("run").glob("rollouts/*")
    edit(path, lambda line: line["turns"][0].update(response="x" * 100_000))
    path.write_text(path.read_text() * 100)
    assert len(transcripts.sources(read_arms([Path("run")]))[0]["metas"]) == 24
    monkeypatch.setattr(transcripts, "MAX_CHARACTERS", 20_000)
    assert 4000 < len(json.dumps(transcripts.sources(read_arms([Path("run")])))) < 21_000


@pytest.mark.parametrize("name", ["config.yaml", "test.json", "rollouts/step_00000000.jsonl"])
def test_a_newer_or_damaged_file_is_named(mage, name):
    path = copy_run("run") / name
    path.write_text(path.read_text().replace('"version": 1', '"version": 99'))
    path.write_text(path.read_text().replace("version: 1", "version: 99"))
    assert "needs a newer mage-pl" in mage("report", "run", status=2).err
    path.write_text("{[")
    assert name in mage("report", "run", status=2).err
    assert not Path("report.html").exists()


def test_mistakes_are_named(mage):
    Path("empty").mkdir()
    (copy_run("untested") / "test.json").unlink()
    assert "is not a folder" in mage("report", "missing", status=2).err
    assert "holds no run" in mage("report", "empty", status=2).err
    assert ".html, .svg or .png" in mage("report", V1, "-o", "page.pdf", status=2).err
    assert "mage test" in mage("report", "untested", "-o", "plot.svg", status=2).err


def test_the_page_in_a_browser(mage, fit):
    chromium = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if not chromium:
        pytest.skip("needs chromium on the PATH")
    opponents = [{"name": name, "player": "random"} for name in ("plain", "<i>$x^{$")]
    fit("run", "--data.population.opponents", json.dumps(opponents), steps=1)
    mage("test", "--ckpt_path", "run", "--data.test={exact: false, tasks: 24}")
    run = Path("run").rename(HOSTILE_FOLDER)
    last = json.loads((run / "test.json").read_text())["panels"]["in_domain"]["episodes"][-1]

    def poison(results):
        panel = results["panels"][HOSTILE] = results["panels"]["in_domain"]
        panel["transcripts"][0]["episodes"][0]["reflection"] = HOSTILE
        panel["strategy"][0][HOSTILE] = {HOSTILE: 1.0}

    edit(run / "test.json", poison)
    edit(*run.glob("rollouts/*"), lambda line: line["turns"][0].update(response=HOSTILE + "\x1b"))
    mage("report", run, copy_run("old-seed0"), copy_run("old-seed1", 1), "-o", "page.html")

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        complaints, requests, address = [], [], Path("page.html").absolute().as_uri()
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)

        def text(selector):
            return "\n".join(page.locator(selector).all_text_contents())

        assert {HOSTILE_FOLDER, "old (2 seeds)", "Memory swapped"} <= set(
            text("#panel-1 svg text").split("\n")
        )
        assert HOSTILE_FOLDER in text("#learning svg")
        assert f"{last['reward']['mean']:.3f}" in text("#panel-1 .facts")
        assert "<i>$x^{$" in text("#panel-1 .heat")
        assert HOSTILE in text("#panel-2 h2")
        assert HOSTILE in text(".strategy")

        assert text("#position").startswith("1 of 24")
        assert HOSTILE in text("#episodes .reflect pre")
        page.click("#next")
        assert text("#position").startswith("2 of 24")
        assert HOSTILE not in text("#episodes")
        page.select_option("#opponent", label="plain")
        page.click("#previous")
        number, _, count, *against = text("#position").replace(",", "").split()
        assert (number, against[1]) == (count, "plain")
        assert int(count) < 24
        page.select_option("#source", label=f"{HOSTILE_FOLDER}: training, step 0")
        assert HOSTILE + "\\x1b" in text("#episodes .act pre")
        assert page.locator("#episodes article").count() == 3

        assert page.locator("img, main i").count() == 0
        assert page.evaluate("window.hit") is None
        assert (complaints, requests) == ([], [address])

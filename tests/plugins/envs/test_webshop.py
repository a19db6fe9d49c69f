import gc
import json
import logging
import re
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import pytest
from helpers import plain, play_one

from mage_pl import Chance, ConfigError, Observation, RunError, Task
from mage_pl.core.trajectory import Reply
from mage_pl.rollout import scheduler, teaching
from mage_plugins.envs.webshop import catalogue, entries, nouns, reward, sources
from mage_plugins.envs.webshop.environment import WebShop
from mage_plugins.envs.webshop.goals import Goal
from mage_plugins.envs.webshop.shopper import Shopper
from mage_plugins.memories import Reflections

SPLITS = ("train", "validation", "test")


@pytest.fixture
def real(shared, tmp_path_factory, monkeypatch):
    """The 1,000 products. All tests share one index of them."""
    monkeypatch.setenv("MAGE_CACHE", str(tmp_path_factory.getbasetemp() / "webshop"))
    return WebShop(path=str(shared("data/webshop")))


def row(asin, name="Tin mug", **changes):
    return {
        "asin": asin,
        "name": name,
        "full_description": "Holds tea.",
        "small_description": ["Dishwasher safe", "Unsearched"],
        "pricing": "$12.00",
        "customization_options": {"Color": [{"value": " Red/Blue "}, {"value": "Teal"}], "x": None},
        "query": " Mugs ",
        "product_category": "Home",
    } | changes


@pytest.fixture
def stock(tmp_path):
    """Writes a catalogue in which every product has a goal."""

    def write(rows, encoding="utf-8"):
        about = {"attributes": [], "instruction": "Find a mug", "instruction_attributes": ["tea"]}
        files = {
            "items_shuffle.json": rows,
            "items_ins_v2.json": {r["asin"]: about for r in rows},
            "title_nouns.json": {r["asin"]: ["mug"] for r in rows},
        }
        (tmp_path / "shop").mkdir(exist_ok=True)
        for name, content in files.items():
            text = "[" + ",\r\n".join(map(json.dumps, rows)) + "]"
            text = text if content is rows else json.dumps(content)
            (tmp_path / "shop" / name).write_text(text, encoding)
        return WebShop(path=str(tmp_path / "shop"))

    return write


def first_task(env):
    return Task(env, 0, next(split for split in SPLITS if env.size(split)))


def every_goal(env):
    return {s: [env._goal(Task(env, 0, s, index=i)) for i in range(env.size(s))] for s in SPLITS}


def run(task, actions=None):
    """All that is seen, after these actions or else the expert's."""
    game = task.env.play(task, Chance(0), Chance(0))
    seen = [next(game)]
    for action in actions or iter(lambda: task.env.expert(task, [seen]), None):
        try:
            seen.append(game.send(action))
        except StopIteration as end:
            return [*seen, end.value]
    return seen


def reference_goal(shop, given):
    return Goal(
        product=shop.product(given["asin"]),
        text=given["instruction_text"],
        attributes=given["attributes"],
        options=given["goal_options"],
        price_limit=given["price_upper"],
    )


def test_webshop_scores_equal_all_600_reward_cases(real, shared):
    cases = json.loads(shared("data/webshop/reward_cases.json").read_bytes())
    shop = real._catalogue
    assert len(cases) == 600
    for case in cases:
        goal, bought = reference_goal(shop, case["goal"]), shop.product(case["asin"])
        got = vars(reward.score(goal, bought, case["options"].values(), case["price"], shop.colors))
        expected = {name: case["score" if name == "total" else name] for name in got}
        assert got == expected, case


def test_webshop_pages_equal_the_page_trace(real, shared, monkeypatch):
    trace = json.loads(shared("data/webshop/page_trace.json").read_bytes())
    goal, steps = reference_goal(real._catalogue, trace["goal"]), trace["steps"]
    monkeypatch.setattr(WebShop, "_goal", lambda self, task: goal)
    monkeypatch.setattr(catalogue.Catalogue, "search", lambda self, words: trace["search_results"])
    env, actions = replace(real, max_turns=len(steps)), [step["action"] for step in steps[1:]]
    *pages, end = run(Task(replace(env, page_style="full"), 0), actions)
    assert [page.text for page in [*pages, end]] == [step["observation"] for step in steps]
    assert (end.metrics["score"], end.reward, end.success) == (steps[-1]["score"], 10, True)
    for page, quoted, step in zip(pages, run(Task(env, 0), actions), steps, strict=False):
        assert page.actions == tuple(f"click[{x}]" for x in step["clickables"] if x != "search")
        assert page.invalid == (step["action"] in ("click[search]", "click[nonsense]"))
        after_goal = step["observation"].partition(f"{goal.text} [SEP] ")[2]
        assert quoted.text == "'" + after_goal.replace(" [SEP] ", "' [SEP] '") + "'"


def test_webshop_goals_are_the_reference_goals_split_by_product(real, shared):
    def wording(asin, text, attributes, options):
        return repr((asin, text.partition(", and price lower")[0], attributes, options))

    synthetic, human = every_goal(real), every_goal(replace(real, goals="human"))
    assert [sum(map(len, goals.values())) for goals in (synthetic, human)] == [6910, 13]
    asins = [{goal.product.asin for goal in synthetic[s] + human[s]} for s in SPLITS]
    assert sum(map(len, asins)) == len(set.union(*asins))
    assert all(len(synthetic[s]) > 400 and len(human[s]) > 1 for s in SPLITS)
    goals = [goal for split in SPLITS for goal in synthetic[split] + human[split]]
    ours = {wording(g.product.asin, g.text, g.attributes, g.options) for g in goals}
    for case in json.loads(shared("data/webshop/reward_cases.json").read_bytes()):
        fields = (
            case["goal"][k] for k in ("asin", "instruction_text", "attributes", "goal_options")
        )
        assert wording(*fields) in ours
    for goal in goals:
        price, limit = goal.product.price, goal.price_limit
        assert min(goal.product.prices) <= price <= max(goal.product.prices)
        if price >= 980:
            assert limit == 1_000_000 and "price lower" not in goal.text
        else:
            assert limit - price // 10 * 10 in (20, 30, 40)
            assert goal.text.endswith(f", and price lower than {limit:.2f} dollars")
    exact = Counter(
        reward.score(g, g.product, g.options.values(), g.product.price, reward.COLORS).total < 1
        for split in SPLITS
        for g in synthetic[split]
    )
    assert exact[True] == 458


def test_the_built_in_colours_are_the_reference_ones(real):
    assert real._catalogue.colors == reward.COLORS and real._catalogue.colors is not reward.COLORS


@pytest.mark.parametrize("style", ["quoted", "compact"])
@pytest.mark.parametrize(("goals", "stride"), [("synthetic", 11), ("human", 1)])
def test_the_expert_searches_for_the_instruction_and_buys_what_it_finds(real, goals, stride, style):
    env, wins = replace(real, goals=goals, page_style=style), []
    for index in range(0, env.size("test"), stride):
        task = Task(env, 0, "test", index=index)
        goal, (first, *_, end) = env._goal(task), run(task)
        assert env.expert(task, [[first]]) == f"search[{' '.join(goal.text.lower().split())}]"
        if goal.product.asin not in env._catalogue.search(goal.text):
            wins.append(False)
            continue
        asked = goal.options.values() if goals == "synthetic" else goal.options
        exact = reward.score(goal, goal.product, asked, goal.product.price, reward.COLORS).total
        assert end.metrics["score"] >= exact
        assert end.reward == (10 if end.metrics["score"] == 1 else 0)
        assert goal.text in env.rules(task)
        assert not any(x in env.rules(task) + first.text for x in env.secrets(task, Chance(0)))
        wins.append(end.success)
    assert sum(wins) > 0.6 * len(wins)


def test_search_ranks_stems_and_reads_only_the_indexed_fields(stock):
    rows = [row(f"A{n}") for n in range(60)]
    rows += [row("BOTH", "Women's running shoes 9.5"), row("ONE", "Shoe horn 9")]
    search = stock(rows)._catalogue.search
    assert search("RUN shoe") == ["BOTH", "ONE"]
    assert search("women") == search("9.5") == ["BOTH"]
    for words in ("tin", "tea", "dishwashers", "color teal"):
        assert search(words) == [f"A{n}" for n in range(50)]
    assert search("unsearched") == search("the and") == search("s") == []


def test_leaving_an_item_clears_its_selections_and_a_tab_does_not(stock):
    task = first_task(stock([row("A1")]))
    task, begin = replace(task, index=1), ["search[mug]", "click[a1]", "CLICK[Teal]"]
    assert "Find a mug with color: teal, and price" in task.env.rules(task)
    kept = run(task, [*begin, "click[features]", "click[< prev]", "click[buy now]"])
    assert "'color' [SEP] 'red | blue' [SEP] 'teal' [SEP] 'Tin mug'" in kept[2].text == kept[3].text
    assert (kept[-1].reward, kept[-1].note) == (10, "won")
    for away in ("click[< prev]", "search[mug]"):
        end = run(task, [*begin, away, "click[a1]", "click[buy now]"])[-1]
        assert (end.reward, end.note, end.metrics) == (0, "lost", {"score": 2 / 3})


def test_brief_pages_are_shown_once(stock):
    task = first_task(stock([row("A1")]))
    actions = ["search[mug]", "click[a1]", "click[teal]", "click[features]", "?", "search[tea]"]
    quoted = run(task, actions)
    brief = run(replace(task, env=replace(task.env, page_style="brief")), actions)
    assert [(b.anchor, b.actions) for b in brief] == [(q.text, q.actions) for q in quoted]
    assert [b.text for b in brief if b.text != b.anchor] == [
        "The page of A1, as above.",
        "The features of A1, as above.",
        "Page 1, as above.",
    ]


def test_any_reply_is_an_action_or_an_invalid_one(stock):
    env = stock([row("A1")])
    invalid = ["", "\0", "买", "click[]", "search[]", "click[buy now]", "[" * 10**6, "٣" * 5000]
    searches = ["search[\ud800\0]", "search[' OR 1; --]", f"search[{'mug ' * 10**5}]", "search[买]"]
    replies = iter(invalid + searches)
    meta = play_one(env, lambda ask: next(replies), plain(episodes=1), split=first_task(env).split)
    assert [turn.invalid for turn in meta.turns] == [True] * 8 + [False] * 4
    assert (meta.episodes[0].reward, meta.episodes[0].metrics) == (0, {"score": 0})


def test_a_suggested_search_lets_listed_actions_reach_a_purchase(stock):
    env = stock([row("A1")])
    assert run(first_task(env), ["?"])[0] == Observation("'Search'", anchor="'Search'", forfeit=0)
    task = first_task(replace(env, suggest_search=True))
    (search,) = run(task, ["?"])[0].actions
    assert "click[a1]" in run(task, [search])[-1].actions


def test_the_index_is_built_once_by_racing_readers_and_again_for_new_data(stock, monkeypatch):
    builds, build = [], catalogue._build
    monkeypatch.setattr(catalogue, "_build", lambda *args: (builds.append(1), build(*args)))
    env = stock([row(f"A{n}") for n in range(300)])
    with ThreadPoolExecutor(4) as threads:
        assert len(set(threads.map(env.size, ["train"] * 4))) == 1
    catalogue._opened.cache_clear()
    env.prepare()
    assert env._catalogue is replace(env, goals="human")._catalogue
    assert len(builds) == 1
    stock([row("NEW")]).prepare()
    assert env._catalogue.search("mug") == ["NEW"]


def test_a_damaged_cache_is_named(stock, tmp_path):
    env = stock([row("A1")])
    env.prepare()
    catalogue._opened.cache_clear()
    next(tmp_path.glob("cache/*/catalogue.sqlite")).write_text("torn" * 100)
    with pytest.raises(RunError, match="delete it"):
        env.prepare()


def test_memory_is_flat_over_1000_episodes(real):
    def blocks_after(episodes):
        for index in episodes:
            assert "You bought" in run(Task(real, 0, index=index), plans[index % 2])[-1].text
        gc.collect()
        return sys.getallocatedblocks()

    plans = [
        [f"search[{words}]", f"click[{real._catalogue.search(words)[0]}]", "click[buy now]"]
        for words in ("shampoo", "hdmi cable")
    ]
    settled = blocks_after(range(200))
    assert blocks_after(range(200, 1200)) - settled < 500  # a leak of one object each would show


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_are_read_in_pieces_in_any_encoding(stock, monkeypatch, encoding):
    monkeypatch.setattr(entries, "_CHUNK", 7)
    rows = [
        row("A1", "Tasse \ud83d ],\udc00 \U0001f600", pricing="$1,199.00 - $1,300.50"),
        row("A2", pricing=float("nan")),
    ]
    first, second = map(stock(rows, encoding)._catalogue.product, ("A1", "A2"))
    assert (first.title, first.price_tag) == ("Tasse ? ],? \U0001f600", "$1199.0 to $1300.5")
    assert (second.price, second.query) == (100, "mugs")


def test_rows_that_webshop_skips_are_counted(stock, caplog):
    with caplog.at_level(logging.WARNING):
        env = stock([row("A1"), row("nan"), row("A1"), row("ELEVENLONG1")])
        assert env._catalogue.search("mug") == ["A1"]
    assert re.search("Skipped 3 rows with a bad or repeated ASIN; .*, line 2, entry 2", caplog.text)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"name": "Bad"', '"title": "Bad"', "line 2, entry 2: the entry has no 'name'"),
        ('"Bad"', "7", "line 2, entry 2: malformed entry: `name` must be text"),
        ('"Bad"', "Bad", "line 2, entry 2: bad JSON"),
        ("$13.00", "cheap", "line 2, entry 2: malformed entry: `pricing`"),
        ('"Home"}]', '"Home"}', "line 2, entry 3: bad JSON"),
        ('[{"asin": "A1"', '{"asin": "A1"', "line 1, entry 1: expected '['"),
    ],
)
def test_a_bad_file_is_named_with_its_line_and_leaves_no_cache(stock, tmp_path, old, new, message):
    env = stock([row("A1"), row("A2", "Bad", pricing="$13.00")])
    file = sources.find(env.path).products
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(ConfigError, match=re.escape(f"items_shuffle.json, {message}")):
        env.prepare()
    assert not list(tmp_path.glob("cache/*/*"))


def test_a_few_bad_products_are_left_out_and_a_test_file_is_passed_over(stock, caplog):
    env = stock([*(row(f"A{n}") for n in range(9)), row("B", pricing="cheap")])
    products = sources.find(env.path).products
    products.rename(products.with_stem("items_shuffle_train"))
    products.with_stem("items_shuffle_test").write_text(json.dumps([row("A0")]))
    assert sum(map(env.size, SPLITS)) == 18
    assert re.search("Left out 1 of 10 products:\n.*line 10, entry 10: .*pricing", caplog.text)
    units = [env.independent_unit(Task(env, 0, index=n)) for n in range(4)]
    assert units[0] == units[1] != units[2] == units[3]


def test_what_is_missing_is_named(stock, tmp_path, monkeypatch):
    with pytest.raises(ConfigError, match=r"Fetch items_shuffle\.json .* in .*data/webshop"):
        WebShop().prepare()
    env = stock([row("A1")])
    with pytest.raises(ConfigError, match="items_human_ins"):
        replace(env, goals="human").prepare()
    (tmp_path / "shop/title_nouns.json").write_text("{}")
    monkeypatch.setitem(sys.modules, "en_core_web_sm", None)
    with pytest.raises(ConfigError, match="spacy download en_core_web_sm"):
        env.prepare()
    monkeypatch.setitem(sys.modules, "bm25s", None)
    with pytest.raises(ConfigError, match="`webshop` extra"):
        env.prepare()


def test_a_title_that_is_not_listed_is_tagged(stock, monkeypatch):
    tags = {"Big": "ADJ", "Acme": "PROPN", "Mug": "NOUN"}
    words = [SimpleNamespace(text=text, pos_=tag) for text, tag in tags.items()]
    monkeypatch.setattr(nouns, "_tagger", lambda: {"Big Acme Mug": words}.get)
    product = stock([row("A1", "Big Acme Mug")])._catalogue.product("A1")
    assert nouns.title_nouns(product) == ["mug"]
    assert nouns.title_nouns(replace(product, nouns=None)) == ["acme", "mug"]


def test_a_compact_page_numbers_its_results_and_keeps_every_option(real):
    env = replace(real, page_style="compact")
    task, usual = Task(env, 0, "test"), Task(real, 0, "test")
    search, (asin, *_) = "search[cotton shirt]", env._catalogue.search("cotton shirt")
    _, results, item, back = run(task, [search, "click[1]", "click[< prev]"])
    assert [line.split()[0] for line in results.text.splitlines()[1:]] == [*map(str, range(1, 11))]
    assert len(results.text) < 0.5 * len(run(usual, [search])[1].text)
    assert item.actions == run(usual, [search, f"click[{asin}]"])[2].actions
    options = env._catalogue.product(asin).options.values()
    assert options and all(value in item.text for values in options for value in values)
    assert (back.text, back.anchor) == ("As above.", results.text)


def test_goals_each_weighs_training_products_equally_and_leaves_other_splits(real):
    env = replace(real, goals_each=2)
    tasks = [Task(env, 0, index=index) for index in range(env.size("train"))]
    products = Counter(map(env.independent_unit, tasks))
    everything = (real.independent_unit(Task(real, 0, index=n)) for n in range(real.size("train")))
    assert products == dict.fromkeys(everything, 2)
    assert all(env._goal(task).product.asin == env.independent_unit(task) for task in tasks)
    assert len({env._goal(task).text for task in tasks}) > len(products)
    assert env.size("test") == real.size("test")


def shopped(env, index):
    write = partial(teaching.play, write=lambda ask, text: Reply(text), teacher=Shopper())
    task = Task(env, 0, "validation", index=index)
    return scheduler.play_groups([task], 1, plain(), Reflections(), write)[0].members[0]


def test_the_shopper_tries_the_next_result_after_a_loss_and_its_notes_say_so(real):
    env, wins = replace(real, page_style="compact"), Counter()
    for index in range(0, env.size("validation"), 15):
        meta, place = shopped(env, index), 1
        for number, episode in enumerate(meta.episodes):
            search, opened, *options, bought = (step.action for step in episode.steps)
            asked = env.rules(meta.task).lower()
            assert all(a.partition("[")[2][:-1] in asked for a in (search, *options))
            assert (opened, bought) == (f"click[{place}]", "click[buy now]")
            note = f"Result {place} {'won' if episode.success else 'lost'}."
            place += not episode.success
            assert number == 2 or episode.reflection == f"{note} Next: click[{place}]"
            wins[number] += episode.success
        assert not any(turn.invalid for turn in meta.turns)
    assert 0 < wins[0] < wins[2]


def test_the_shopper_needs_numbered_results():
    with pytest.raises(ConfigError, match="page_style: compact"):
        Shopper().check(WebShop())

"""A reply's mark does not depend on its notation."""

# ruff: noqa: RUF001
import json
from pathlib import Path

import pytest
from episodes import shown
from helpers import play_one

from mage_pl import ConfigError, ReplySettings, RolloutSettings, Task
from mage_plugins.envs import reasoning
from mage_plugins.envs.maths.environment import Math
from mage_plugins.envs.reasoning import ReasoningGym

# For each reference answer, replies to it.
RIGHT = {
    "42": ["```\n42\n```", "*42*"],
    "－１２": ["-12"],
    "4.5e33": [r"\boxed{4.5 \times 10^{33}}", r"\boxed{45\cdot10^{32}}", "4.5×10³³"],
    "4.5E+33": [r"\boxed{4.5 x 10^33}"],
    r"4.5\times10^{33}": [r"\boxed{4.5e33}"],
    "3e4": [r"\boxed{30,000}", r"\boxed{30\,000}"],
    "1e-6": [r"\boxed{0.000001}", r"\boxed{10^-6}"],
    "2e-7": [r"\boxed{\frac{1}{5000000}}"],
    "1024": [r"\boxed{2^10}", r"\boxed{2**10}"],
    "1.6e-19": [
        r"\boxed{1.6 \times 10^{-19} \text{ C}}",
        r"\boxed{1.6\times 10^{-19}\,\mathrm{C}}",
    ],
    "-2.5e-3": ["−0.0025"],
    "2e - 1": [r"\boxed{2e-1}", r"\boxed{-1+2e}"],
    "(1e-7, 2)": [r"\boxed{(0.0000001, 2)}"],
    "0.0000002": [r"\boxed{0.00000020}"],
    r"\frac13": [r"\boxed{0.3333333}", r"\boxed{0.333333}"],
    r"\pi": [r"\boxed{3.14159265}"],
    "0.30000000000000004": ["0.3"],
    r"\frac{1}{3000000}": [r"\boxed{3.333333\times10^{-7}}"],
    r"\sqrt2": [r"\boxed{sqrt(2)}"],
    "12.5": [r"\boxed{12.5\%}"],
    r"50\%": [r"\boxed{0.5}"],
    "50": [r"\boxed{50\%}"],
    "0.1x": [r"\boxed{\frac{x}{10}}"],
    r"\sqrt{2}+\sqrt{3}": [r"\boxed{\sqrt{5+2\sqrt{6}}}"],
    "2000000": ["The answer is 2 million."],
    "0": [r"\boxed{\sin(\pi)}", "0.0"],
    "18": [
        "18.00",
        "#### 18\nI hope the answer is clear.",
        "#### 18 I hope that this helps!",
        "#### 18. Thanks",
        "#### Step 1\nadd\n#### 18\n\nBye",
        "#### 18\n#### Check\n9*2 = 18",
        "\\boxed{18}\n#### 2. Check it\nfine",
        "#### $18",
        "####18\n\nIt took 2 steps.",
        "#### 18 dollars\nBye",
        "####\n18",
    ],
    r"\infty": [r"\boxed{+\infty}"],
    "1+2i": [r"\boxed{2i+1}"],
    r"\begin{pmatrix}0.5\\1\end{pmatrix}": [r"\boxed{\begin{pmatrix}1/2\\1\end{pmatrix}}"],
    "x<0.5": [r"\boxed{x<\frac12}"],
    "34": [
        "So.\n**Answer:** 34",
        "So.\n**Answer: 34**",
        "Final answer: $34$.",
        "ANSWER: 34\n\nHope it helps",
        "### Final Answer\n\n34",
        "Answer:\n\\[\n34\n\\]",
        "Answer: 34 socks",
        "Answer: 34, because 17*2",
        "<answer>34</answer>",
        "Answer: 33\nNo wait.\nAnswer: 34",
        "Step: \\boxed{17} pairs.\nAnswer: 34",
        r"Answer: $\boxed{34}$",
        "Final Answer: The final answer is $34$. I hope it is correct.",
        "So the answer is **34**.",
        "Answer: 34!\nBye",
        "Answer: 34 cm",
        "The correct answer is 34",
    ],
    r"\frac12": ["Answer: 1/2"],
    "B": ["Answer: (B)"],
    "Yes": ["Answer: yes"],
    "2, 5": [
        r"\boxed{5} and \boxed{2}",
        r"$x_1 = \boxed{2}$, $x_2 = \boxed{5}$",
        r"$x=\boxed{2}$ or $x=\boxed{5}$",
        "\\[\\boxed{2}\\]\n\\[\\boxed{5}\\]",
        r"\boxed{2} \quad \text{and} \quad \boxed{5}",
        r"\boxed{x=2} and \boxed{x=5}",
    ],
    "$2$, $5$": [r"The small is \boxed{2} and the large is \boxed{5}."],
    "(2, 5)": [r"\boxed{2}, \boxed{5}"],
    "1, 234": [r"\boxed{1} and \boxed{234}"],
    "7": [
        "\\boxed{7}\n\n\\boxed{7}",
        r"\boxed{3} + \boxed{4} = \boxed{7}",
        r"One is \boxed{3} and the sum is \boxed{7}",
        r"\boxed{6}, no wait, \boxed{7}",
        r"\fbox{7}",
        r"\boxed{\boxed{7}}",
        r"Put it in \boxed{}: \boxed{7}",
    ],
    "0.5": [r"\boxed{1/2} or \boxed{0.5}"],
    "2m": [r"m \cdot 2"],
}
WRONG = {
    "4.5e33": [r"\boxed{148.5e}", r"\boxed{4.5e32}", r"\boxed{4.6e33}"],
    "2e-20": [r"\boxed{4e-20}", "0"],
    r"2\times10^{-20}": [r"\boxed{3\times10^{-20}}"],
    "0.0000002": ["-0.0000002"],
    "(1e-7, 2)": [r"\boxed{(2e-7, 2)}"],
    "1.0000002": ["1.0000004"],
    "1": ["1.0000001", "#### 1. Add them\nWe get 5"],
    "0": ["0.0000001"],
    "10^{-20}x": [r"\boxed{2\cdot10^{-20}x}"],
    r"\sqrt2\cdot10^{-20}": [r"\boxed{\sqrt3\cdot10^{-20}}"],
    r"\frac13": ["0.33"],
    "2": ["2 million", r"\boxed{2\text{ million}}", "2x", "2 x"],
    "10^{20}": [r"\boxed{10^{20}+1}"],
    r"\frac{1}{2^{99}}": [r"\boxed{\frac{1}{2^{98}}}"],
    "0.1234567": ["0.1234568"],
    "x<1e-8": [r"\boxed{x<2e-8}"],
    "x=1e-8": [r"\boxed{2e-8}"],
    r"\begin{pmatrix}1e-8\\1\end{pmatrix}": [r"\boxed{\begin{pmatrix}2e-8\\1\end{pmatrix}}"],
    "5": ["5 squared", r"\boxed{5!}", "Answer: 5!", r"\boxed{2} and \boxed{5}"],
    "6.02e23": ["6.02e-23"],
    "1e-9": [r"2e-7\%"],
    "34": ["Answer: 34 or 35", "The answer is not 34"],
    "35": ["Answer: 34 or 35"],
    "33": ["Answer: 33\nNo wait.\nAnswer: 34"],
    "9": ["#### 18\nShe had 9"],
    "7": [
        r"\boxed{5}, \boxed{6}, \boxed{7}",
        r"\boxed{6}\boxed{7}",
        r"It may be \boxed{6}, or it might be \boxed{7}",
        r"\boxed{6}. Or maybe \boxed{7}",
        "- \\boxed{6}\n- \\boxed{7}",
        r"<think>\boxed{7}",
    ],
    "1234": [r"\boxed{1} and \boxed{234}"],
    "(2, 5)": [r"\boxed{5}, \boxed{2}"],
    "3": [r"\boxed{3 + 4 = 7}"],
    "2m": ["2h", "2"],
}


def posing(answers):
    rows = ({"problem": f"Problem {n}", "answer": answer} for n, answer in enumerate(answers))
    Path("set.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return Math(path="set.jsonl", test_only=True)


@pytest.mark.parametrize(("replies", "mark"), [(RIGHT, True), (WRONG, False)])
def test_notation_does_not_change_a_mark(replies, mark):
    env = posing(replies)
    mismarked = [
        (answer, reply)
        for index, answer in enumerate(replies)
        for reply in replies[answer]
        if shown(env, [reply], split="test", index=index)[-1].success != mark
    ]
    assert mismarked == []


def test_the_boxed_format_sees_every_box():
    env, settings = (
        posing(["2, 5", "5"]),
        RolloutSettings(episodes=1, action=ReplySettings(format="boxed")),
    )
    reply = r"<think>\boxed{1}</think> Either \boxed{2} or \boxed{5}."
    played = [play_one(env, lambda ask: reply, settings, split="test", index=n) for n in range(2)]
    assert [meta.episodes[0].success for meta in played] == [True, False]


def bumped(answer):
    return answer.translate(str.maketrans("123456789", "234567891"))


@pytest.mark.parametrize(
    ("dataset", "wrong"),
    [
        ("game_of_life_halting", lambda right: str(right == "False")),
        ("game_of_life_halting", lambda right: "no idea"),
        ("coin_flip", lambda right: "0"),
        ("complex_arithmetic", lambda right: "nan"),
        ("decimal_arithmetic", lambda right: right[:-2] + bumped(right[-2:])),
        ("gsm_symbolic", lambda right: f"{right} or 77777"),
        ("gsm_symbolic", lambda right: f"-{right}"),
        ("number_sorting", lambda right: right[:-3] + "07']"),
        ("puzzle24", lambda right: "21 + 1 + 1 + 1"),
        ("word_sorting", lambda right: f"{right}, zzz"),
    ],
)
def test_a_scorer_of_reasoning_gym_pays_no_wrong_answer(dataset, wrong):
    env = ReasoningGym(dataset=dataset, problems=4)
    for index in range(env.size("train")):
        right = env.expert(Task(env, 0, index=index), [])
        marks = [shown(env, [reply], index=index)[-1].reward for reply in (right, wrong(right))]
        assert marks == [1, 0]


def test_reasoning_gym_takes_other_spellings_of_a_number():
    env = ReasoningGym(options={"min_digits": 4}, problems=4)
    right = int(env.expert(Task(env, 0), []))
    for reply in f"**{right}**", f"{right}.", f"{right:,}", f"{right}.0", f"${right}$":
        assert shown(env, [reply])[-1].success, reply


def test_a_scorer_that_pays_nonsense_is_refused(monkeypatch):
    monkeypatch.setattr(reasoning, "_entry", lambda *_: {"question": "Why?", "answer": "1"})
    monkeypatch.setattr(reasoning, "_dataset", lambda recipe: [None])
    monkeypatch.setattr(reasoning, "_score", lambda *_: 1.0)
    with pytest.raises(ConfigError, match=r"pays the reply 'no idea' in .*lax"):
        reasoning._generate('["lax", {}, 1]')

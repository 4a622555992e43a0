import os
import re
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import sync_playwright

import batcheval as be
from tests.support import DIGITS, random_log, scored

HOSTILE = [
    "<script>alert(1)</script>",
    "$x^$",
    "[red]",
    "a|b",
    "\x1b[31m",
    "_hidden",
    "猫",
    "W" * 300,
]


def hostile():
    log = random_log(models=HOSTILE, runs=HOSTILE[:3], classes=HOSTILE)
    log = log.rename({"country": HOSTILE[0]})
    return be.evaluate(log, by=HOSTILE[0], baseline=HOSTILE[0], y_score="p", positive=HOSTILE[1])


def digits():
    return be.evaluate(DIGITS, y_score="score", baseline="shallow_tree")


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        assert not os.environ.get("CI"), "CI must install Chromium."
        pytest.skip("Chromium is not installed.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.mark.parametrize("evaluation", [digits, hostile])
def test_the_page_needs_no_network_and_fits_any_screen(browser, evaluation):
    evaluation().report("report.html", gates=["mcc > 0.5"])
    page, events = browser.new_page(color_scheme="dark"), []
    for event in ("console", "pageerror", "dialog", "request"):
        page.on(event, lambda item: events.append(item))
    page.goto(address := Path("report.html").resolve().as_uri())
    assert [getattr(event, "url", event) for event in events] == [address]
    assert page.locator("script").count() == 0
    for width in (340, 850, 1300):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == width
    ink = page.evaluate("getComputedStyle(document.querySelector('svg text')).fill")
    assert ink == page.evaluate("getComputedStyle(document.body).color") == "rgb(230, 237, 243)"


def test_the_numbers_equal_the_tables_with_scripts_off(browser):
    digits().report("report.html")
    page = browser.new_page(java_script_enabled=False)
    page.goto(Path("report.html").resolve().as_uri())
    summary = digits().summary(intervals=True).sort("mcc", descending=True)
    shown = page.locator("#leaderboard tbody tr:not(.dummy) td:nth-child(2)").all_inner_texts()
    ends = summary.select("mcc", "mcc_low", "mcc_high").rows()
    assert shown == ["{:.3f}\n{:.3f} to {:.3f}".format(*row) for row in ends]
    assert page.inner_text("h1") == f"logistic leads, with mcc {ends[0][0]:.3f}"
    assert f"{digits().auc()['roc_auc'][0]:.3f}" in page.inner_text("#scores table")


def sections(page):
    return re.findall(r'<(?:header|section|footer) id="(\w+)"', page)


def test_sections_with_nothing_to_say_are_left_out():
    assert sections(scored("ab", "ab").report()) == ["verdict", "leaderboard", "metrics"]
    assert sections(hostile().report())[2:5] == ["differences", "runs", "scores"]


@pytest.mark.parametrize(
    "evaluation",
    [
        lambda: scored([None, None], "ab"),
        lambda: scored([1, 1], [1, None]),
        lambda: scored([["a"], []], [["a", "b"], []]),
        lambda: digits().reweight({1: 0.01}),
        lambda: digits().pool("run"),
        lambda: be.evaluate({"y_true": [0, 1], "p": [-3, 4]}, y_score="p", threshold=0),
        lambda: be.evaluate(
            {"model": [None, "a"], "run": ["r", None], "y": [0, 1], "pred": [0, 0]}
        ),
        lambda: be.evaluate(random_log(runs="xy"), weight="w", by="country", baseline="uniform"),
    ],
)
def test_unusual_evaluations_have_every_kind_of_report(evaluation):
    found = evaluation()
    for text in (found.report(), found.report(format="markdown"), repr(found), found._repr_html_()):
        assert "most_frequent" in text
        assert not re.search(r"\b(None|nan|inf)\b", text)


def test_a_large_report_stays_small_and_says_what_it_has_cut():
    rng, rows = np.random.default_rng(0), 200_000
    y_true = rng.integers(0, 1000, rows)
    log = pl.DataFrame({"model": rng.integers(0, 200, rows), "run": rng.integers(0, 365, rows)})
    log = log.with_columns(y_true=y_true, y_pred=(y_true + (rng.random(rows) < 0.3)) % 1000)
    page = be.evaluate(log, baseline=0).report()
    assert len(page.encode()) < 3_000_000
    for cut in ("best 25 of 200 models", "weakest 20 of", "most frequent 12 of", "7 pooled"):
        assert cut in page


def test_users_text_stays_text():
    evaluation = hostile()
    for page in (evaluation.report(), evaluation._repr_html_()):
        assert "<script" not in page
        assert "\x1b" not in page
    assert ">$x^$</text>" in evaluation.report()
    summary = evaluation.report(format="markdown")
    assert all(text in summary for text in ("a\\|b", "\\[red\\]", "&lt;script&gt;", "\\$x^\\$"))
    assert "\x1b" not in repr(evaluation) + evaluation.classification_report()


def test_charts_are_figures():
    charts = digits().charts()
    assert {"leaderboard/mcc", "roc/1", "confusion/logistic"} <= charts.keys()
    charts["roc/1"].savefig("roc.png")
    assert Path("roc.png").read_bytes().startswith(b"\x89PNG")

"""The HTML report in a real browser. scripts/check-report installs one, and names a folder for screenshots."""

import math
import os
from pathlib import Path

import pytest
from browser import CHROMIUM, Browser
from report_reader import Page, import_losses, plant_everywhere, record, report
from support import SMALL, query, samebits, train

SCREENSHOTS = os.environ.get("SAMEBITS_SCREENSHOTS")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not (CHROMIUM and SCREENSHOTS), reason="see scripts/check-report")]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


def with_band():
    samebits("noise", SMALL, "-o", "band.db", "--set", "train.steps=120", "--twins", "3")
    train("a.db", "train.steps=120")
    train("b.db", "train.steps=120", "train.schedule.step_size=7")
    return report(1, "--noise", "band.db")


def long():
    model = "model.layers=[flatten, {linear: 24}, batch_norm, relu, {linear: 10}]"
    changes = [model, "data={format: shapes, samples: 4000, size: 8}", "train.schedule={type: cosine}", "--threads 1"]
    for path, mode in {"a.db": "exact", "b.db": "vendor"}.items():
        train(path, *changes, "train.steps=100000", "train.eval_every=10000", f"--mode {mode}")
    page = report(1)
    assert len(page.source) < 200_000
    return page


def wide():
    def ops(run):
        def at(step):
            sizes = [run * 10 ** (step / 2 + n / 1000 - 8) for n in range(3200)]
            return [
                {"op": "aten::add", "place": f"Net.stage{n // 800}.block{n // 8}", "hash": n + 9999 * run, "sum": size}
                for n, size in enumerate(sizes)
            ]

        return at

    record("a.db", [1] * 10, ops(0))
    record("b.db", [2] * 10, ops(1))
    return report(1)


def not_finite():
    losses = [2 / math.sqrt(step + 1) for step in range(1500)]
    record("a.db", losses)
    record(
        "b.db", [*losses[:900], *(x * 1.5**n for n, x in enumerate(losses[900:1100], 1)), math.inf, *[math.nan] * 200]
    )
    return report(1)


def one_step():
    train("a.db", "--steps 1")
    return report(0, runs=["a.db", "a.db"])


def logs():
    import_losses("a", [1.5, 1.25, 1.125, 1.1, 0])
    import_losses("b", [1.5, 1.25, 1.0, 0.9])
    return report(1)


def many():
    runs = {"a.db": [], "b.db": ["seed=6"], "c.db": ["data.workers=2"], "d.db": ["train.optimizer.lr=0.06"]}
    for path, changes in runs.items():
        train(path, "train.steps=60", *changes)
    return report(1, runs=runs)


def hostile():
    train("a.db")
    train("b.db", "--mode vendor")
    plant_everywhere("b.db")
    return report(1)


# Chart labels that leave their section or touch one another.
MISPLACED_LABELS = """[...document.querySelectorAll(".plot")].flatMap(plot => {
    const frame = plot.closest("section").getBoundingClientRect();
    const labels = [...plot.querySelectorAll("text")].map(label => [label.textContent, label.getBoundingClientRect()]);
    const touch = (a, b) => a.left < b.right && b.left < a.right && a.top + 2 < b.bottom && b.top + 2 < a.bottom;
    const isOutside = box => box.left < frame.left || box.right > frame.right;
    return labels.filter(([, box], i) => isOutside(box) || labels.slice(0, i).some(([, other]) => touch(box, other)))
        .map(([name]) => name);
})"""
TRY_EVERY_CHOICE = """for (const select of document.querySelectorAll("select"))
    for (let i = 0; i < select.length; i++) {
        select.selectedIndex = i;
        select.dispatchEvent(new Event("change"));
    }"""


def luminance(colour):
    channels = [int(part) / 255 for part in colour.strip("rgb()").split(",")]
    linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


@pytest.mark.parametrize("make", [with_band, long, wide, not_finite, one_step, logs, many, hostile])
def test_every_chart_is_drawn_and_fits(browser, make):
    page = make()
    for width, scheme in [(1200, "light"), (1200, "dark"), (360, "light"), (360, "dark")]:
        browser.open("r.html", width, scheme)
        browser.photograph(Path(SCREENSHOTS, f"{make.__name__}-{scheme}-{width}.png"))
        assert browser.evaluate("document.querySelectorAll('.plot > svg').length") == len(
            page.root.findall(".//figure")
        )
        assert browser.evaluate("document.documentElement.scrollWidth") <= width
        assert browser.evaluate(MISPLACED_LABELS) == []
        assert browser.hover("#loss .plot")
        browser.evaluate(TRY_EVERY_CHOICE)
        assert browser.evaluate(MISPLACED_LABELS) == []
        assert browser.complaints() == []
        assert len(browser.seen("Network.requestWillBeSent")) == 1
        assert browser.evaluate("[document.title.split(':')[0], document.images.length]") == [
            page.find("verdict").get("class"),
            0,
        ]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_stands_out_and_shades_are_in_order(browser, scheme):
    with_band()
    browser.open("r.html", scheme=scheme)

    def look_up(selector, name):
        return luminance(browser.evaluate(f"getComputedStyle(document.querySelector('{selector}')).{name}"))

    card = look_up("section", "backgroundColor")
    assert (card < 0.5) == (scheme == "dark")
    for text in ("h1", ".outcome", "dt", ".caption", "td"):
        darker, lighter = sorted([card, look_up(text, "color")])
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5
    shades = [abs(look_up(f".legend .h{shade}", "fill") - card) for shade in range(10)]
    assert shades == sorted(shades)


def test_hovering_gives_the_values_on_record(browser):
    page = with_band()
    browser.open("r.html")
    said = browser.hover("#loss .line.dash1[d*=L]", across=1)
    assert said.startswith("step 119")
    for path in ("a.db", "b.db"):
        ((loss,),) = query(path, "SELECT loss FROM steps WHERE step = 119")
        assert f"{loss:.8g}" in said
    size = page.cells()["optimizer", "conv1"][5]
    title, place, value = browser.hover("#layers .plot .root").splitlines()
    assert (title, place, float(value.split()[-1])) == ("conv1", "step 5, optimizer", size)


def test_without_scripts_the_verdict_and_the_tables_are_there(browser):
    with_band()
    browser.open("r.html", scripts=False)
    said = browser.evaluate("document.body.innerText")
    assert said.startswith("DIVERGED at step 5")
    assert said.count("drawn by a script, which has not run") == 3
    assert Page().open_rows("config")[0][0] in said


def test_the_policy_stops_a_script_that_is_not_ours(browser):
    page = one_step()
    Path("r.html").write_text(page.source.replace("</main>", "</main><script>document.title = 'owned'</script>"))
    browser.open("r.html")
    assert browser.evaluate("document.title").startswith("identical")
    assert "Content Security Policy" in str(browser.complaints())

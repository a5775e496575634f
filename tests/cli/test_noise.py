"""`samebits noise`, and what `diff` and `check` make of a band."""

import json
from pathlib import Path

import numpy as np
import pytest
from checksum import edit
from support import SMALL, as_flags, diff, python, query, refusal, samebits, show, train

# Its loss is 1, but for what the arguments and the nudge add from some step on.
PLAYER = """
size, first, steps = float(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
sender = Sender()
while sender.step < steps and (sender.step == 0 or sender.may_go_on()):
    added = size * (sender.step >= first) + ASKED["nudge"] * 0.01 * (100 <= sender.step < 120)
    sender.train(1, loss=1 + added, ops=0)
sender.end()
"""


def player(size=0, first=0, steps=300):
    return python(PLAYER, size, first, steps, "{out}")


def noise(*changes, twins=3):
    return samebits("noise", SMALL, "--twins", twins, *as_flags(changes))


def weighed(*flags):
    return diff("diverged", "--noise", "band.db", *flags)["noise"]


def test_the_band_holds_the_unchanged_run_and_the_range_of_its_twins():
    assert "3 twins" in noise("train.steps=40").stdout
    train("a.db", "train.steps=40")
    band = show("band.db")
    assert (band["run_digest"], band["band"]["twins"], show("a.db")["band"]) == (show("a.db")["run_digest"], 3, None)
    assert band["band"]["metrics"].keys() == {"loss", "accuracy", "test_loss", "top5_accuracy"}
    rows = query("band.db", "SELECT step, low, loss, high FROM band JOIN steps USING (step) WHERE name = 'loss'")
    assert rows
    assert all(low <= loss <= high and (step > 2 or high - low < 1e-5) for step, low, loss, high in rows)
    assert "Noise band" in samebits("show", "band.db").stdout


def test_rounding_is_inside_the_band_and_passes_a_check():
    noise()
    train("a.db")
    train("b.db", "--mode vendor")
    assert (weighed()["result"], weighed()["passes"]) == ("inside", True)
    assert samebits("check", "a.db", "--mode", "vendor", "--noise", "band.db").stdout.startswith("PASSED")
    samebits("check", "band.db", "--mode", "vendor", "--noise", "band.db", "--junit", "out.xml")
    assert "<failure" not in Path("out.xml").read_text()
    samebits("check", "a.db", "--mode", "vendor", status=1)


STOPPING = ["data.validation=0.2", "train.early_stopping.patience=9", "train.steps=2"]
DETECTING = [
    "data={format: shapes, task: detection, samples: 4, test_samples: 8, size: 32}",
    "model={type: retinanet, backbone: resnet18, width: 2, channels: 4, head_convs: 1}",
    "train={steps: 1, batch_size: 2}",
]


@pytest.mark.parametrize(
    ("changes", "name", "samples"),
    [
        (STOPPING, "accuracy", 30),
        (STOPPING, "best_accuracy", 30),
        (STOPPING, "validation_top5_accuracy", 20),
        (DETECTING, "ap50", 8),
    ],
)
def test_every_accuracy_and_ap_has_a_band_of_at_least_one_sample(changes, name, samples):
    noise(*changes, twins=1)
    train("a.db", *changes)
    train("b.db", *changes, "--mode vendor")
    value = np.float64(show("b.db")["metrics"][name] + 1 / samples)
    edit("b.db", "UPDATE metrics SET value = ?, bits = ? WHERE name = ?", value, int(value.view(np.int64)), name)
    found = weighed()
    assert (found["result"], found["allowed"]) == ("inside", pytest.approx(2 / samples, rel=1e-3))


def test_a_change_leaves_the_band_in_the_step_after_it_and_ends_a_check():
    noise()
    train("a.db")
    train("b.db", "train.schedule.gamma=0.25")
    (a,), (b,) = (
        query(name, "SELECT value FROM metrics WHERE step = 5 AND name = 'test_loss'")[0] for name in ("a.db", "b.db")
    )
    assert (weighed()["name"], weighed()["step"], weighed()["gap"]) == ("test_loss", 5, pytest.approx(abs(a - b)))
    samebits("check", "a.db", "--noise", "band.db", "--set", "train.schedule.gamma=0.25", status=1)
    assert show("a.check.db")["steps"] == 6


def test_a_band_excuses_no_change_that_is_on_record():
    noise()
    train("a.db")
    train("b.db", "train.optimizer.lr=0.05000001")
    assert (weighed()["result"], weighed()["passes"]) == ("inside", False)
    assert "hyperparameter" in weighed()["summary"]
    samebits("check", "a.db", "--noise", "band.db", "--set", "train.optimizer.lr=0.05000001", status=1)


@pytest.mark.parametrize(("change", "words"), [("seed=6", "another training"), ("--steps 6", "as far as that goes")])
def test_the_band_of_another_or_a_shorter_training_decides_nothing(change, words):
    noise(change)
    train("a.db")
    train("b.db", "--mode vendor")
    assert (weighed()["result"], weighed()["passes"]) == ("undecided", False)
    assert words in weighed()["summary"]
    assert "does not cover a.db" in refusal("check", "a.db", "--noise", "band.db")


def test_a_run_that_ends_early_does_not_pass():
    noise()
    train("a.db")
    samebits("check", "a.db", "--noise", "band.db", "--mode", "vendor", "--set", "train.steps=11", status=1)


def test_the_allowed_gap_is_what_the_manual_says():
    samebits("noise", "--twins", 2, *player())
    samebits("record", "-o", "a.db", *player())
    width = np.array([0.02 * (100 <= step < 120) for step in range(300)])
    allowed = [2 * width[step // 2 : 2 * step + 17].max() + 1e-5 for step in range(300)]
    for size, first in [(0.039, 41), (0.039, 42), (0.041, 60), (9e-6, 0), (2e-5, 0)]:
        samebits("record", "-o", "b.db", "--force", *player(size, first))
        outside = [step for step in range(first, 300) if size > allowed[step]]
        found = weighed()
        assert found["result"] == ("outside" if outside else "inside")
        if outside:
            assert (found["step"], found["allowed"]) == (outside[0], pytest.approx(allowed[outside[0]]))
    assert weighed("--steps", "50:200")["result"] == "inside"


@pytest.mark.parametrize(
    ("machine", "training", "doubt"),
    [
        ("{'cpu': 'other'}", "train(110, loss=1 + 1e-7, ops=0)", None),
        ("{'os.kernel': 'other'}", "train(110, loss=1 + 1e-7, ops=0)", "the machine is the same"),
        ("{'cpu': 'other'}", "train(110, ops=0, inputs=1)", None),
        ("{'cpu': 'other'}", "train(70, ops=0).train(40, ops=0, inputs=1)", "at step 70"),
        ("{'cpu': 'other'}", "train(70, loss=1 + 1e-7, ops=0).train(40, ops=0, inputs=1)", "step 70"),
    ],
)
def test_without_ops_only_what_another_machine_explains_passes(machine, training, doubt):
    samebits("noise", "--twins", 1, *player(steps=110))
    command = python(f"Sender().describe(**{machine}).{training}.end()", "{out}")
    done = samebits("check", "band.db", "--noise", "band.db", "--json", *command, status=1 if doubt else 0)
    found = json.loads(done.stdout)["noise"]
    assert found["result"] == "inside"
    assert not doubt or doubt in found["summary"]


def test_a_training_that_races_passes_on_its_own_machine():
    command = python("Sender().train(3, loss=1 + 1e-14 * os.getpid(), ops=0).end()", "{out}")
    samebits("noise", "--twins", 1, *command)
    samebits("check", "band.db", "--noise", "band.db", *command)


@pytest.mark.parametrize(("rest", "words"), [("0", "ends before step 1"), ("2", "has no finite loss in step 1")])
def test_a_twin_that_breaks_down_is_warned_of(rest, words):
    script = f"Sender().train(1, ops=0).train(*({rest}, float('nan'), 0) if ASKED['nudge'] else (2, 1, 0)).end()"
    assert f"twin 1 {words}" in samebits("noise", "--twins", 1, *python(script, "{out}")).stderr


def test_a_loss_that_is_not_finite_is_outside():
    samebits("noise", "--twins", 1, *player(steps=107))
    samebits("record", "-o", "a.db", *player(steps=107))
    script = "Sender().train(7, ops=0).train(100, loss=float('nan'), ops=0).end()"
    samebits("record", "-o", "b.db", *python(script))
    assert [weighed()[key] for key in ("result", "step", "gap")] == ["outside", 7, None]


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("Sender().train(2, loss=1 + ASKED['nudge'], ops=0).end()", "another first loss"),
        ("Sender().train(2, ops=0).train(1, ops=0, inputs=os.getpid()).end()", "the repeat differs"),
        ("Sender().train(2, ops=0).end()", "no nudge changed a bit"),
        ("Sender().train(2, loss=float('nan'), ops=0).end()", "no loss"),
        ("Sender().train(2, ops=0).end(); sys.exit(ASKED['nudge'])", "twin 1 failed"),
        ("pass", "made no step"),
    ],
)
def test_no_band_is_made_of_what_is_not_rounding(script, words):
    assert words in samebits("noise", "--twins", 1, *python(script, "{out}"), status=2).stderr
    assert not Path("band.db").exists()


def test_refusals():
    noise("--steps 2", twins=1)
    before = Path("band.db").read_bytes()
    assert "--force" in refusal("noise", SMALL)
    assert "holds a noise band" in refusal("check", "band.db", "--update")
    assert "give a config, or a command" in refusal("noise", "-o", "other.db")
    assert "no folder" in refusal("noise", SMALL, "-o", "none/band.db")
    samebits("record", "-o", "a.db", *player(steps=2))
    assert "not its own" in refusal("diff", "a.db", "a.db", "--noise", "band.db")
    assert Path("band.db").read_bytes() == before


@pytest.mark.parametrize("row", [(99, "loss", 0, 9), (0, "other", 0, 9), (0, "loss", 8, 9), (0, "loss", 0, 9e999)])
def test_a_damaged_band_is_refused(row):
    noise("--steps 2", twins=1)
    edit("band.db", "INSERT OR REPLACE INTO band VALUES (?, ?, ?, ?)", *row)
    assert "is damaged" in refusal("diff", "band.db", "band.db", "--noise", "band.db")

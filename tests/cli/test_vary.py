"""`samebits vary`, with the engine and with a command that plays a training. tests/pytorch has real ones."""

import json
import os
from pathlib import Path

import pytest
from support import SMALL, python, refusal, samebits, show

NAMES = [
    "nothing",
    "threads",
    "instruction set",
    "hash seed",
    "loader workers",
    "directory order",
    "TF32",
    "autotuning",
]

# It reports the environment as torch would, and its loss is an expression of that.
PLAYER = """
get = os.environ.get
sender = Sender()
facts = {"torch.threads": get("OMP_NUM_THREADS", "8"), "torch.cpu_capability": get("ATEN_CPU_CAPABILITY", "AVX512"),
         "env.PYTHONHASHSEED": get("PYTHONHASHSEED"), **eval(sys.argv[2])}
sender.send(kind="facts", environment=[[key, value, "machine"] for key, value in facts.items()])
sender.train(ASKED["steps"], loss=1.0 + eval(sys.argv[1]), ops=0).end()
"""


@pytest.fixture(autouse=True)
def _plain_environment(monkeypatch):
    for name in ("OMP_NUM_THREADS", "PYTHONHASHSEED", "ATEN_CPU_CAPABILITY"):
        monkeypatch.delenv(name, raising=False)


def vary(*arguments, status):
    report = json.loads(samebits("vary", "--json", *arguments, status=status).stdout)
    assert report["verdict"] == ["identical", "diverged", "incomplete"][status]
    assert [change["name"] for change in report["changes"]] == NAMES
    return {change["name"]: change for change in report["changes"]}


def play(loss, status, facts=None):
    return vary(*python(PLAYER, loss, repr(facts or {}), "{out}"), status=status)


def having(result, changes):
    return [name for name, change in changes.items() if change["result"] == result]


def test_an_exact_run_depends_on_nothing():
    changes = vary(SMALL, "-o", "runs", status=0)
    assert having("same", changes) == ["nothing", "threads", "instruction set", "loader workers"]
    runs = {path.stem: show(path) for path in Path("runs").glob("*.db")}
    assert len({run["run_digest"] for run in runs.values()}) == 1
    assert runs["unchanged"]["steps"] == 5
    for name, section, key in [
        ("threads", "environment", "threads"),
        ("instruction set", "environment", "isa"),
        ("loader workers", "config", "data.workers"),
    ]:
        values = [runs[stem][section][key] for stem in ("unchanged", name.replace(" ", "-"))]
        assert values == [changes[name]["from"], changes[name]["to"]]
        assert values[0] != values[1]
    assert "--force" in refusal("vary", SMALL, "-o", "runs")


def test_a_vendor_run_depends_on_the_instruction_set(monkeypatch):
    monkeypatch.delenv("OPENBLAS_CORETYPE", raising=False)
    change = vary(SMALL, "--mode", "vendor", "--steps", "1", status=1)["instruction set"]
    assert (change["result"], change["finding"]["cause"], change["finding"]["step"]) == ("differs", "kernel", 0)
    text = samebits("vary", SMALL, "--mode", "vendor", "--steps", "1", status=1).stdout
    assert "instruction set" in text.splitlines()[0]
    assert change["finding"]["where"] in text
    assert os.listdir() == []


@pytest.mark.parametrize(
    ("name", "loss"),
    [
        ("threads", "(get('MKL_NUM_THREADS') == '1')"),
        ("instruction set", "(get('ONEDNN_MAX_CPU_ISA') == 'AVX2')"),
        ("hash seed", "(get('PYTHONHASHSEED') == '3')"),
        ("directory order", "(get('SAMEBITS_CHANGE') == 'listings')"),
        ("TF32", "(get('NVIDIA_TF32_OVERRIDE') == '0')"),
    ],
)
def test_each_run_changes_one_thing(name, loss):
    changes = play(loss, 1, {"gpu": "RTX 3080", "gpu.capability": "8.6"})
    assert having("differs", changes) == [name]


def test_a_change_that_the_program_undoes_is_not_counted_as_tried():
    change = play("0", 0, {"torch.threads": "4"})["threads"]
    assert change["result"] == "untried"
    assert "sets it itself" in change["note"]


def test_unchanged_runs_that_differ_mask_the_rest():
    changes = play("os.getpid()", 1)
    assert having("differs", changes) == ["nothing"]
    assert "threads" in having("masked", changes)


def test_a_run_that_differs_by_chance_is_not_blamed_on_its_change():
    changes = play("sys.argv[3].endswith('out3')", 1)
    assert (having("differs", changes), having("masked", changes)) == (["nothing"], ["threads"])


def test_evaluating_other_samples_is_a_difference():
    script = PLAYER.replace("ops=0)", 'ops=0, data=struct.pack("QQ", int(get("PYTHONHASHSEED")), 7))')
    changes = vary(*python(script, "0", "{}", "{out}"), status=1)
    assert having("differs", changes) == ["hash seed"]
    assert changes["hash seed"]["finding"]["phase"] == "evaluation"


def test_a_change_that_breaks_the_command_is_no_pass():
    changes = play("0 / (get('SAMEBITS_CHANGE') != 'workers')", 2)
    assert having("failed", changes) == ["loader workers"]


def test_a_failing_command_shows_the_end_of_its_output():
    done = samebits("vary", *python("print('x' * 9999); sys.exit('no \\x1b[2J data')", "{out}"), status=2)
    assert done.stdout == ""
    assert "| no ?[2J data" in done.stderr
    assert "the unchanged run failed" in done.stderr

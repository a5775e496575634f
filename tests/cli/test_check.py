"""`samebits check`, with the engine and with a command that plays a training. tests/pytorch has real ones."""

import json
import os
import shutil
import signal
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
from checksum import edit
from support import ROOT, SAMEBITS, SMALL, as_flags, python, read_safetensors, refusal, samebits, show, train

# It trains until it is told to stop, and leaves the number of steps that it made.
PLAYER = """
steps, odd_step, status = map(int, sys.argv[1:4])
sender = Sender()
while sender.step < steps and (sender.step == 0 or sender.may_go_on()):
    sender.train(1, loss=1.0 + (sender.step == odd_step), ops=0)
open("made", "w").write(str(sender.step))
print("chatter")
sender.end()
sys.exit(status)
"""


def player(steps=20, odd_step=-1, status=0):
    return python(PLAYER, steps, odd_step, status, "{out}")


def check(*arguments, status=0):
    return json.loads(samebits("check", "ref.db", "--json", *arguments, status=status).stdout)


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def files():
    return sorted(os.listdir())


def test_a_reference_alone_is_enough_and_a_pass_leaves_nothing(tmp_path):
    train("ref.db", "--detail steps")
    before = files(), Path("ref.db").read_bytes()
    (tmp_path / "tmp").mkdir()
    done = samebits("check", "ref.db", env={"TMPDIR": "tmp"})
    assert done.stdout.startswith("IDENTICAL over 12 steps")
    (tmp_path / "tmp").rmdir()
    assert (files(), Path("ref.db").read_bytes()) == before


def test_the_mode_detail_and_length_are_the_references():
    train("ref.db", "--mode vendor --detail ops:2:4 --steps 7")
    assert check(SMALL, "-o", "new.db")["verdict"] == "identical"
    new = show("new.db")
    assert (new["mode"], new["detail"], new["steps"]) == ("vendor", "ops:2:4", 7)


def test_it_stops_at_the_first_difference_and_keeps_the_ops_tensors():
    train("ref.db")
    verdict = check("--set", "train.schedule.gamma=0.25", status=1)
    root = verdict["findings"][0]
    assert (root["step"], root["where"], root["cause"]) == (5, "conv1.weight", "hyperparameter")
    assert verdict["runs"][1]["path"] == "ref.check.db"
    assert show("ref.check.db")["steps"] == 6

    kept = read_safetensors("ref.check.step5.conv1.weight.optimizer.safetensors")
    train("other.db", "train.schedule.gamma=0.25", "--dump 5:conv1.weight")
    expected = read_safetensors("other.step5.conv1.weight.optimizer.safetensors")
    assert {"conv1.weight", "conv1.weight.before"} < kept.keys() == expected.keys()
    assert all(np.array_equal(kept[name], expected[name]) for name in kept)


def test_failures_do_not_overwrite_each_other():
    train("ref.db", "--steps 2")
    for seed in (1, 2):
        check("--set", f"seed={seed}", status=1)
    assert [show(name)["config"]["seed"] for name in ("ref.check.db", "ref.check2.db")] == ["1", "2"]


def test_a_layer_is_saved_under_the_name_that_the_new_run_gives_it():
    train("ref.db", "--steps 1")
    check(SMALL, "--set", "model.layers.4.conv.name=second", status=1)
    assert "second.weight" in read_safetensors("ref.check.step0.second.weight.setup.safetensors")


def test_a_small_reference_locates_step_and_phase():
    quick = ["train.steps=1000", "train.eval_every=100", "model.layers=[flatten, {linear: 10}]"]
    samebits(
        "check", "ref.db", SMALL, "--update", "--detail", "steps", *as_flags([*quick, "train.schedule.step_size=700"])
    )
    assert os.path.getsize("ref.db") < 200_000
    root = check("--set", "train.schedule.gamma=0.25", status=1)["findings"][0]
    assert (root["step"], root["phase"], root["op"]) == (700, "optimizer", None)
    assert show("ref.check.db")["steps"] == 701


def test_a_metric_that_differs_ends_the_run():
    train("ref.db")
    (bits,) = struct.unpack("q", struct.pack("d", 0.75))
    edit("ref.db", "UPDATE metrics SET value = 0.75, bits = ? WHERE step = 5 AND name = 'test_loss'", bits)
    assert check(status=1)["findings"][0]["phase"] == "evaluation"
    assert show("ref.check.db")["steps"] == 6


@pytest.mark.parametrize(("steps", "status", "compared"), [("5", 0, 5), ("2:5", 0, 3), ("6", 1, 6), ("7:", 1, 1)])
def test_a_range_of_steps(steps, status, compared):
    train("ref.db")
    assert check("--set", "train.schedule.gamma=0.25", "--steps", steps, status=status)["steps_compared"] == compared


def test_a_shorter_or_failing_run_never_passes():
    train("ref.db")
    assert check("--set", "train.steps=11", status=2)["verdict"] == "incomplete"
    assert check("--set", "train.optimizer.lr=1e30", status=1)["verdict"] == "diverged"


def test_update_replaces_the_reference_and_its_weights():
    train("ref.db", "--detail steps")
    assert check("--update", "--set", "seed=6", "--set", "train.steps=14")["verdict"] == "diverged"
    train("other.db", "seed=6", "train.steps=14")
    assert (show("ref.db")["run_digest"], show("ref.db")["detail"]) == (show("other.db")["run_digest"], "steps")
    assert Path("ref.safetensors").read_bytes() == Path("other.safetensors").read_bytes()
    assert check()["verdict"] == "identical"


def test_update_keeps_the_reference_if_the_run_fails():
    train("ref.db")
    before = Path("ref.db").read_bytes()
    failed = samebits("check", "ref.db", "--update", "--set", "train.optimizer.lr=1e30", status=2)
    assert "ref.db is not updated" in failed.stderr
    assert Path("ref.db").read_bytes() == before


def test_junit_follows_the_exit_status():
    train("ref.db", "--steps 2")
    for flags, status, mark in [((), 0, None), (("--set", "seed=1"), 1, "<failure"), (("--set", "sed=1"), 2, "<error")]:
        samebits("check", "ref.db", "--junit", "out.xml", *flags, status=status)
        assert [tag for tag in ("<failure", "<error") if tag in Path("out.xml").read_text()] == [mark] * bool(mark)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["ref.db", "--", "true"], "a run of the engine"),
        (["ref.db", "--steps", "13"], "has 12 steps"),
        (["ref.db", "--set", "sed=1"], "did you mean 'seed'"),
        (["ref.db", "-o", "ref.db", "--force"], "is read by the check"),
        (["ref.db", "-o", "ref.safetensors"], "--force"),
        (["ref.db", "train.py"], "-- python train.py"),
        (["ref.db", "--"], "needs a command"),
        (["ref.db", "--update", "--steps", "2:4"], "begins at step 0"),
        (["ref.db", "--noise", "ref.db"], "no noise band"),
        (["none.db"], "cannot open none.db"),
        (["none.db", "--update"], "give a config or a command"),
        (["ref.safetensors", SMALL, "--update"], "not a run file"),
    ],
)
def test_refusals(arguments, words):
    train("ref.db")
    before = contents()
    assert words in refusal("check", *arguments)
    assert contents() == before


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_the_manuals_bisection_finds_the_commit_and_skips_a_broken_one():
    def shell(script):
        variables = {"PATH": f"{Path(SAMEBITS).parent}:{os.environ['PATH']}", "HOME": os.getcwd()}
        return subprocess.check_output(["sh", "-ec", script], cwd="project", env=variables, text=True)

    train("reference.db", "--detail steps")
    Path("project").mkdir()
    shell("git init -q; git config user.name test; git config user.email test@example.org")
    good, bad = SMALL.read_text(), SMALL.read_text().replace("gamma: 0.5", "gamma: 0.4")
    for number, config in enumerate([good, good, "seed: [", good, bad, bad]):
        Path("project/train.yaml").write_text(f"{config}# {number}\n")
        shell(f"git add .; git commit -qm change{number}")
    script = (ROOT / "docs/check.md").read_text().split("## git bisect")[1].split("```")[1].removeprefix("sh")
    shell(script.replace("BAD GOOD", "HEAD HEAD~5"))
    assert shell("git log -1 --format=%s bisect/bad") == "change4\n"


def test_an_unfinished_reference_serves_only_for_a_range():
    train("ref.db")
    edit("ref.db", "UPDATE run SET value = 'unfinished' WHERE key = 'status'")
    assert "--steps 12" in refusal("check", "ref.db")
    assert check("--steps", "12")["verdict"] == "identical"


def test_no_command_is_taken_from_a_run_file():
    check("--update", *player())
    edit("ref.db", "INSERT INTO run VALUES ('command', 'touch planted')")
    assert "no command is ever taken" in refusal("check", "ref.db")
    assert "--threads is for the engine" in refusal("check", "ref.db", "--threads", "2", *player())
    assert not Path("planted").exists()


def test_a_command_is_stopped_a_step_after_its_first_difference():
    check("--update", *player())
    assert check(*player())["verdict"] == "identical"
    assert Path("made").read_text() == "20"
    assert check(*player(odd_step=7), status=1)["findings"][0]["step"] == 7
    assert Path("made").read_text() == "9"


def test_ranks_stop_after_one_and_the_same_step():
    ranks = """
senders = [Sender(pid=10 + rank, rank=rank, ranks=2) for rank in range(2)]
answers = {True}
while answers == {True} and senders[0].step < 20:
    answers = {each.train(1, loss=1.0 + (each.step == int(sys.argv[1])), ops=0).may_go_on() for each in senders}
assert len(answers) == 1
open("made", "w").write(str(senders[0].step))
[each.end() for each in senders]
"""
    check("--update", *python(ranks, -1))
    assert check(*python(ranks, 4), status=1)["runs"][1]["status"] == "complete"
    assert Path("made").read_text() == "7"


def test_a_result_that_differs_stops_a_command():
    script = """
sender = Sender()
while sender.step < 20 and (sender.step == 0 or sender.may_go_on()):
    sender.train(1, ops=0, data=struct.pack("QQ", 1, sender.step == int(sys.argv[1])))
sender.end()
"""
    check("--update", *python(script, -1))
    verdict = check(*python(script, 4), status=1)
    assert (verdict["findings"][0]["phase"], verdict["runs"][1]["steps"]) == ("evaluation", 6)


@pytest.mark.parametrize(("subject", "flags", "status"), [(1, [], 0), (2, [], 2), (0, [], 2), (0, ["--steps", "2"], 0)])
def test_a_result_of_the_reference_must_not_be_missing(subject, flags, status):
    script = """
data = struct.pack("QQ", int(sys.argv[1]), 7) * (sys.argv[1] != "0")
Sender().train(2, ops=0).train(1, ops=0, data=data).end()
"""
    check("--update", *python(script, 1))
    check(*flags, *python(script, subject), status=status)


def test_no_tensors_of_the_users_are_overwritten():
    names = ["ref.safetensors", "model.safetensors", "model.step0.conv1.weight.setup.safetensors"]
    for name in names:
        Path(name).write_text("precious")
    for _ in range(2):
        check(SMALL, "--update", "--steps", "1")
    check("-o", "model.db", "--set", "seed=1", status=1)
    assert [Path(name).read_text() for name in names] == ["precious"] * 3
    assert read_safetensors("model.2.safetensors")


def test_a_command_has_the_references_length():
    check("--update", "--steps", "6", *player())
    assert check(*player())["steps_compared"] == 6
    check("--update", *player())
    assert show("ref.db")["steps"] == 6

    os.remove("ref.db")
    check("--update", *player(steps=6))
    longer = check(*player())
    assert (longer["verdict"], longer["steps_compared"]) == ("identical", 6)
    assert any("ends after 6 steps" in line for line in longer["coverage"])
    assert check(*player(steps=5), status=2)["verdict"] == "incomplete"


@pytest.mark.parametrize("flags", [[], ["--steps", "3"]])
def test_a_command_that_crashes_after_equal_steps_does_not_pass(flags):
    check("--update", *player())
    assert check(*flags, *player(status=3), status=2)["verdict"] == "incomplete"


def test_each_run_gets_a_fresh_folder_for_out():
    script = """
folder = sys.argv[1].removeprefix("--to=").split(":")[0]
assert os.listdir(folder) == [] and sys.argv[1] == f"--to={folder}:{folder}"
os.makedirs(f"{folder}/deep/er")
os.symlink(os.path.abspath("precious"), f"{folder}/link")
print(folder, file=open("folders", "a"))
Sender().train(2, ops=0).end()
"""
    Path("precious").mkdir()
    Path("precious/checkpoint").touch()
    for flags in (["--update"], []):
        assert "warning" not in samebits("check", "ref.db", *flags, *python(script, "--to={out}:{out}")).stderr
    folders = set(Path("folders").read_text().split())
    assert len(folders) == 2
    assert not any(map(os.path.exists, folders))
    assert Path("precious/checkpoint").exists()


@pytest.mark.parametrize("command", [["check", "ref.db", "--update"], ["vary"], ["noise"]])
def test_a_command_without_out_is_warned_of_before_it_runs(command):
    lines = samebits(*command, "--", "sh", "-c", "echo running; exit 1", status=2).stderr
    assert lines.index("no {out}") < lines.index("running\n")


@pytest.mark.parametrize(
    ("settings", "sign"),
    [
        ("~start=0000000000000002", "after step 2"),
        ("~start=ff ~loaded=train.py:9 optimizer_state=kept", "an optimizer's state at train.py:9"),
        ("~start=ff ~loaded=train.py:9", "loads weights at train.py:9"),
    ],
)
def test_a_run_that_resumed_is_trouble(settings, sign):
    script = "Sender().train(3, ops=0, loss=float(sys.argv[1]), settings=sys.argv[2]).end()"
    check("--update", *python(script, 1, "~start=aa"))
    for flags in ([], ["--update"]):
        done = samebits("check", "ref.db", *flags, *python(script, 0.5, settings), status=2)
        assert done.stdout == ""
        assert "resumed from an earlier run's files" in done.stderr
        assert sign in done.stderr


def test_a_signal_ends_the_command_and_leaves_no_folder():
    check("--update", *player())
    Path("tmp").mkdir()
    script = "Sender().train(2, ops=0); print('ready', flush=True); time.sleep(600)"
    words = [SAMEBITS, "check", "ref.db", *python(script, "{out}")]
    process = subprocess.Popen(words, stderr=subprocess.PIPE, text=True, env={**os.environ, "TMPDIR": "tmp"})
    assert process.stderr.readline() == "ready\n"
    process.send_signal(signal.SIGTERM)
    assert process.communicate(timeout=60)[1] == "samebits: interrupted\n"
    assert (process.returncode, os.listdir("tmp")) == (2, [])

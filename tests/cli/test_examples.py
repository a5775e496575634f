"""The configs that are built into the command."""

from pathlib import Path

import pytest
from support import ROOT, SMALL, diff, refusal, samebits, show, train

NAMES = sorted(path.stem for path in (ROOT / "examples").glob("*.yaml"))
FEW = ["--set", "data.samples=64", "--set", "data.test_samples=16", "--set", "train.steps=3"]


@pytest.mark.slow
def test_shapes_learns_to_the_pinned_bit():
    train("a.db", config="shapes")
    run = show("a.db")
    assert run["metrics"]["accuracy"] > 0.95
    assert f"{run['run_digest']} shapes.yaml" in (ROOT / "fixtures/example-digests.txt").read_text()


def test_each_is_listed_and_prints_as_its_file():
    listed = dict(line.split(maxsplit=1) for line in samebits("example").stdout.splitlines())
    assert list(listed) == NAMES
    for name, summary in listed.items():
        text = samebits("example", name).stdout
        assert text == (ROOT / f"examples/{name}.yaml").read_text()
        assert text.startswith(f"# {summary}\n")
        assert summary.endswith(".")


def test_a_name_and_its_text_are_one_experiment():
    Path("mine.yaml").write_text(samebits("example", "shapes").stdout)
    samebits("train", "shapes", "-o", "a.db", *FEW)
    samebits("train", "mine.yaml", "-o", "b.db", *FEW)
    diff("identical")
    assert show("a.db")["config_sha256"] == show("b.db")["config_sha256"]


def test_a_file_of_that_name_wins_and_a_folder_does_not():
    Path("shapes").write_text(SMALL.read_text())
    train("a.db", config="shapes")
    train("b.db")
    diff("identical")
    Path("shapes").unlink()
    Path("shapes").symlink_to("gone.yaml")
    assert "cannot open shapes" in refusal("train", "shapes")
    Path("shapes").unlink()
    Path("shapes").mkdir()
    samebits("train", "shapes", *FEW)


@pytest.mark.parametrize("command", ["train", "vary", "noise", "check new.db --update", "example"])
@pytest.mark.parametrize("name", ["shape", "examples/shapes.yaml"])
def test_a_wrong_name_lists_them(command, name):
    line = samebits(*command.split(), name, status=2).stderr.splitlines()[-1]
    assert name in line
    assert line.endswith(f"did you mean 'shapes'? (valid: {', '.join(NAMES)})")


def test_one_that_needs_data_names_the_key():
    assert "example resnet18: data.path: this key is required" in refusal("train", "resnet18")


def test_check_vary_noise_and_replay_need_no_file():
    samebits("check", "a.db", "shapes", "--update", *FEW)
    assert samebits("check", "a.db").stdout.startswith("IDENTICAL")
    assert samebits("check", "a.db", "shapes", *FEW, "--set", "seed=6", status=1).stdout.startswith("DIVERGED")
    assert samebits("replay", "a.db", "--step", "1", "--op", "linear2").stdout.startswith("REPRODUCED")
    assert samebits("vary", "shapes", "--steps", "1", *FEW).stdout.startswith("IDENTICAL")
    samebits("noise", "shapes", "--twins", "2", *FEW)
    assert show("band.db")["band"]["twins"] == 2


def test_a_run_resumes():
    samebits("train", "shapes", "-o", "a.db", *FEW)
    samebits("train", "shapes", "-o", "b.db", *FEW, "--steps", "1")
    samebits("train", "shapes", "-o", "b.db", *FEW, "--resume")
    assert len(show("b.db")["stretches"]) == 2
    diff("identical")


def test_the_command_in_a_verdict_takes_the_name():
    def train_both(*words):
        samebits(*words, *FEW, "--force", "-o", "a.db")
        samebits(*words, *FEW, "--force", "-o", "b.db", "--mode", "vendor")
        return diff("diverged")["findings"][0]

    vague = train_both("train", "shapes", "--detail", "steps")
    assert not vague["op"]
    assert train_both(*vague["capture"].replace("CONFIG", "shapes").split()[1:])["op"]

"""The two promises of docs/compatibility.md: stored files stay readable, and the interface stays."""

import hashlib
import inspect
import json
import re
import shutil
import sys
from pathlib import Path

import pytest
from support import ROOT, query, refusal, samebits, show, train

STORED = ROOT / "fixtures/format-1"
# Their keys are the user's, or the machine's.
OPEN_OBJECTS = ("config", "seeds", "environment", "metrics", "parts", "choices", "unavailable")


@pytest.fixture(autouse=True)
def _stored(_in_empty_folder):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)


def verdict(status, *arguments):
    return json.loads(samebits("diff", *arguments, "--json", status=status).stdout)


def holds(now, then):
    """A later release may add keys."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


def test_stored_runs_open_whole_and_unchanged():
    for path, shown in map(json.loads, Path("shown.jsonl").read_text().splitlines()):
        assert holds(show(path), shown), path
        verdict(2 if path == "logs.db" else 0, path, STORED / path, "--html", "report.html")
        assert Path(path).read_bytes() == (STORED / path).read_bytes()


def test_stored_runs_are_compared_with_each_other_and_with_new_ones():
    (finding,) = verdict(1, "exact.db", "other-rate.db")["findings"]
    assert (finding["step"], finding["phase"], finding["cause"]) == (0, "optimizer", "hyperparameter")
    assert verdict(2, "half.db", "band.db")["steps_compared"] == 5

    train("new.db", config="config.yaml")
    assert verdict(0, "band.db", "new.db")["notes"] == []
    train("other.db", "model.layers.4.dropout=0.2", config="config.yaml")
    other = verdict(1, "band.db", "other.db", "--noise", "band.db")
    assert [(each["where"], each["cause"]) for each in other["findings"]] == [("dropout1", "hyperparameter")]
    assert other["noise"]["result"] == "outside"


def test_a_stored_run_is_checked_and_replayed_from_its_own_config():
    samebits("check", "band.db")
    assert samebits("replay", "band.db", "--step", 6).stdout.startswith("REPRODUCED")


def test_a_stored_checkpoint_is_resumed_to_the_stored_end():
    assert "from its checkpoint after 5 steps\n" in train("half.db", "--resume", config="config.yaml").stderr
    assert verdict(0, "band.db", "half.db")["steps_compared"] == 8
    assert show("half.db")["weights_sha256"] == show("band.db")["weights_sha256"]


def test_a_checkpoint_of_a_later_format_is_refused_and_kept():
    (path,) = Path("half.checkpoints").iterdir()
    seal = re.search(rb'"sha256":"(\w{64})"', path.read_bytes())[1]
    blank = path.read_bytes().replace(seal, b"0" * 64).replace(b'"checkpoint_format":"1"', b'"checkpoint_format":"2"')
    path.write_bytes(blank.replace(b"0" * 64, hashlib.sha256(blank).hexdigest().encode(), 1))
    assert "has checkpoint format 2" in refusal("train", "config.yaml", "-o", "half.db", "--resume")
    assert path.exists()


def flags():
    commands = re.findall(r"^  (\w+) ", samebits("--help").stdout, re.MULTILINE)
    for command in commands:
        yield f"samebits {command}"
        for spellings in re.findall(r"^  ((?:-\w, )?--[\w-]+)", samebits(command, "--help").stdout, re.MULTILINE):
            yield from (f"samebits {command} {flag}" for flag in spellings.split(", "))


def json_keys(name, value):
    if isinstance(value, list):
        for item in value:
            yield from json_keys(name, item)
    elif isinstance(value, dict) and not name.endswith(OPEN_OBJECTS):
        for key, item in value.items():
            yield f"{name} {key}"
            yield from json_keys(f"{name} {key}", item)


def printed_keys():
    train("other.db", "seed=6", config="config.yaml")
    for command, status, *arguments in [
        *(("show", 0, path) for path in ("band.db", "logs.db", "exact.db")),
        ("diff", 1, "band.db", "other.db", "--noise", "band.db"),
        ("diff", 1, "band.db", "other.db", "half.db"),
        ("diff", 2, "logs.db", "logs.db"),
        ("vary", 0, "config.yaml"),
        ("replay", 0, "band.db", "--step", 0, "--op", "conv1"),
    ]:
        done = samebits(command, *arguments, "--json", status=status)
        yield from json_keys(f"json {command}", json.loads(done.stdout))


def config_keys():
    for config in (ROOT / "fixtures").glob("*.yaml"):
        train("keys.db", "--steps 1", "--force", "--detail steps", config=config)
        yield from show("keys.db")["config"]
    for path in ("band.db", "photos.db"):
        yield from show(path)["config"]


def columns():
    for table in ("run", "config", "seeds", "environment", "data", "kernels", "steps", "metrics", "tensors"):
        yield from (f"sql {table} {column[1]}" for column in query("keys.db", f"PRAGMA table_info({table})"))


def python_names():
    sys.path.insert(0, str(ROOT / "python"))
    import samebits as package

    for name in package.__all__:
        value = getattr(package, name)
        yield f"python {name}"
        if inspect.isfunction(value):
            for each in inspect.signature(value).parameters.values():
                yield f"python {name} {each.replace(annotation=each.empty)} ({each.kind.description})"
    yield from (
        f"python Verdict {name}" for name in vars(package.Verdict({}, "")) | vars(package.Verdict) if name[0] != "_"
    )


def test_the_interface_is_the_listed_one():
    listed = set((ROOT / "fixtures/interface.txt").read_text().splitlines()[1:])
    keys = {"config " + re.sub(r"\.\d+\b", ".N", key) for key in config_keys()}
    offered = {*flags(), *printed_keys(), *keys, *columns(), *python_names()}
    assert sorted(listed - offered) == [], "released, and so never to be removed"
    assert sorted(offered - listed) == [], "list in fixtures/interface.txt what is to be kept for good"

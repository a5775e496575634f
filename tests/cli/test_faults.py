"""The Nth allocation and the Nth write fail, for every N of a short train, record and diff.

Each attempt must give the undisturbed result or a clear error, leak nothing, and leave a file that can be read. Of the
libraries' allocations, which are tens of thousands, and of the other commands' faults, only ATTEMPTS are tried, evenly
spread. scripts/check-faults lifts that limit.
"""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest
from support import SAMEBITS, as_flags, python, samebits
from tampering import strace

ALLOCATOR = Path(SAMEBITS).parent / "tests/libfailing_allocator.so"
ATTEMPTS = int(os.environ.get("ATTEMPTS", 25))
TRIED_IN_FULL = ("train", "record", "diff")

CONFIG = """
data: {format: shapes, samples: 8, test_samples: 4, size: 8, workers: 0}
model: {layers: [{conv: {channels: 2, kernel: 3}}, batch_norm, relu, flatten, {linear: 10}]}
train: {steps: 2, batch_size: 4, eval_every: 1, optimizer: {type: sgd, momentum: 0.9}}
"""
TRAINING = """
os.urandom = bytes
try:
    Sender().describe(cpu="one").train(2, ops=2).end()
except (OSError, struct.error):  # the recording has ended
    pass
"""
COMMANDS = {
    "train": ["train", "../config.yaml", "--threads", "1", "-o", "run.db"],
    "resume": ["train", "../config.yaml", "--threads", "1", "-o", "run.db", "--resume"],
    "record": ["record", "-o", "run.db", *python("import struct" + TRAINING)],
    "diff": ["diff", "../whole.db", "../other.db", "--junit", "report.xml"],
    "report": ["diff", "../whole.db", "../other.db", "--json", "--html", "report.html"],
}


@dataclass
class Attempt:
    status: int
    stdout: str
    stderr: str
    files: dict
    allocations: dict
    leaked: int


class Trial:
    """A command, and what it gives when nothing fails."""

    def __init__(self, name):
        self.name, self.compares = name, COMMANDS[name][0] == "diff"
        Path("config.yaml").write_text(CONFIG)
        Path("half").mkdir()
        samebits("train", "config.yaml", "--steps", 1, "-o", "half/run.db")
        shutil.copytree("half", "start") if name == "resume" else Path("start").mkdir()
        if self.compares:
            samebits("train", "config.yaml", "-o", "whole.db")
            samebits("train", "config.yaml", "-o", "other.db", *as_flags(["train.optimizer.lr=0.5"]))
        self.clean = self.attempt()
        assert self.clean.status == self.compares, self.clean.stderr
        self.sound_files = {*self.clean.files.values(), *map(Path.read_bytes, Path("half").rglob("*.safetensors"))}
        if not self.compares:
            Path("whole.db").write_bytes(self.clean.files["run.db"])

    def attempt(self, prefix=(), **variables):
        for folder in ("attempt", "temporary"):
            shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree("start", "attempt")
        Path("temporary").mkdir()
        Path("allocations").write_text("")
        variables |= {"ALLOCATION_REPORT": "../allocations", "TMPDIR": str(Path("temporary").resolve())}
        preload = ["env", f"LD_PRELOAD={ALLOCATOR}"] if not prefix else ["-E", f"LD_PRELOAD={ALLOCATOR}"]
        done = subprocess.run(
            [*prefix, *preload, SAMEBITS, *COMMANDS[self.name]],
            cwd="attempt",
            env=os.environ | variables,
            capture_output=True,
            text=True,
            timeout=120,
            # On one core, no threads change the order of the allocations.
            preexec_fn=lambda: os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[os.getppid() % cores()]]),
        )
        of_all, own, leaked = map(int, Path("allocations").read_text().split() or [0, 0, 0])
        files = {path.name: path.read_bytes() for path in Path("attempt").rglob("*") if path.is_file()}
        return Attempt(done.returncode, done.stdout, done.stderr, files, {"any": of_all, "own": own}, leaked)

    @cache  # noqa: B019
    def verdict_on(self, content, journal):
        """The word, and the steps that agree with the whole run."""
        Path("left.db").write_bytes(content)
        Path("left.db-journal").write_bytes(journal)
        done = subprocess.run([SAMEBITS, "diff", "whole.db", "left.db"], capture_output=True, text=True)
        steps = re.search(r"over (\d+) step", done.stdout)
        return (done.stdout or done.stderr).split()[0].strip(":"), int(steps[1]) if steps else 0

    def complaint(self, attempt, causes):
        """What is wrong with the attempt, or None."""
        errors = [line for line in attempt.stderr.splitlines() if line.startswith("samebits: ")]
        is_told = bool(errors) and re.search(causes, errors[-1])
        if attempt.status not in (0, 1, 2):
            return f"it crashed with {attempt.status}"
        if attempt.leaked > self.clean.leaked:
            return f"{attempt.leaked - self.clean.leaked} blocks leaked"
        if attempt.status == 2 and not is_told:
            return "the cause is not named"
        if attempt.status != 2 and (attempt.status, attempt.stdout) != (self.clean.status, self.clean.stdout):
            return f"another result: {attempt.stdout}"
        no_verdict = f"{causes}|stopped before it had a verdict".encode()
        for name, content in attempt.files.items():
            tells_trouble = name.startswith("report.") and attempt.status == 2 and re.search(no_verdict, content)
            if not name.startswith("run.db") and content not in self.sound_files and not tells_trouble:
                return f"{name} is not what it should be"
        if self.compares:
            return None if attempt.status == 2 or attempt.files == self.clean.files else "a report is missing"
        return self.complaint_of_run_file(attempt, is_told)

    def complaint_of_run_file(self, attempt, is_told):
        # An evaluation comes after a commit.
        committed = max(map(int, re.findall(r"^after (\d+) step", attempt.stderr, re.MULTILINE)), default=0)
        committed = max(committed, self.name == "resume")
        if "run.db" not in attempt.files:
            return None if attempt.status == 2 and committed == 0 else "there is no run file"
        verdict, steps = self.verdict_on(attempt.files["run.db"], attempt.files.get("run.db-journal", b""))
        if verdict == "IDENTICAL" or (verdict == "INCOMPLETE" and is_told and steps >= committed):
            return None
        return f"the file is {verdict} over {steps} steps"


def cores():
    return len(os.sched_getaffinity(0))


def chosen(wishes, in_full):
    kept = wishes if in_full else wishes[:: len(wishes) // ATTEMPTS + 1]
    print(f"{len(kept)} of {len(wishes)} faults")
    return kept


def sweep(trial, attempts, causes):
    complaints, refusals = [], 0
    for label, attempt in attempts:
        refusals += attempt.stderr.count("samebits: ") > 0 and bool(re.search(causes, attempt.stderr))
        if complaint := trial.complaint(attempt, causes):
            complaints.append(f"{label}: {complaint} | {attempt.stderr.splitlines()[-1:]}")
    assert not complaints, f"{len(complaints)} went wrong:\n" + "\n".join(complaints)
    assert refusals > 0


@pytest.mark.parametrize("kind", ["own", "any"])
@pytest.mark.parametrize("lasting", ["", "+"])
@pytest.mark.parametrize("name", COMMANDS)
def test_any_allocation_may_fail(name, lasting, kind):
    trial = Trial(name)
    wishes = [f"{kind} {number}{lasting}" for number in range(1, trial.clean.allocations[kind] + 1)]
    wishes = chosen(wishes, name in TRIED_IN_FULL and kind == "own" and not lasting)
    sweep(trial, ((wish, trial.attempt(FAIL_ALLOCATION=wish)) for wish in wishes), "memory")


@pytest.mark.parametrize("name", COMMANDS)
def test_any_write_may_fail(name):
    trial = Trial(name)
    calls = ["write", "pwrite64", "fsync", "fdatasync", "ftruncate", "rename", "renameat", "mkdir", "mkdirat"]
    trial.attempt(strace("../calls", *calls))
    made = re.findall(r"^(\w+)\((\w*)", Path("calls").read_text(), re.MULTILINE)
    wishes = []
    for call in calls:
        targets = [target for each, target in made if each == call]
        numbers = [number for number, target in enumerate(targets, 1) if (call, target) != ("write", "2")]
        wishes += [f"{call}:error=ENOSPC:when={number}" for number in numbers]
    wishes = chosen(wishes, name in TRIED_IN_FULL)
    attempts = ((wish, trial.attempt(strace("../calls", wish))) for wish in wishes)
    sweep(trial, attempts, "No space left on device|disk is full")

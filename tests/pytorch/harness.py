"""Runs the two sides of a case as ordinary scripts, and holds the verdict on them against what the test expects.

A case is a function that takes the one thing in which the sides differ, and returns its results. It becomes a file,
train.py, together with the imports, classes and plain functions of its test module, all on their own line numbers. So
it cannot use the test's variables, and `train.py:57` in a verdict is line 57 of the test module.

SAMEBITS names another build of the command. SAMEBITS_CASES says how the cases run:

    forked      (default) by fork from a process that has imported torch, inside `samebits.record(...)`
    command     each in a new process, under `samebits record`
    unrecorded  with no recorder. This tests the cases themselves: do the weights part at the step expected?
"""

import ast
import inspect
import json
import math
import os
import re
import runpy
import shlex
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import pytest
import torch

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
SAMEBITS = os.path.abspath(os.environ.get("SAMEBITS", ROOT / "build/samebits"))
WAY = os.environ.get("SAMEBITS_CASES", "forked")
if WAY not in ("forked", "command", "unrecorded"):
    raise pytest.UsageError(f"SAMEBITS_CASES is {WAY}, not forked, command or unrecorded")
RECORDED = WAY != "unrecorded"
TIMEOUT = 240

ENVIRONMENT = {
    **os.environ,
    "PYTHONPATH": os.pathsep.join(filter(None, [str(HERE), str(ROOT / "python"), os.environ.get("PYTHONPATH")])),
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OMP_WAIT_POLICY": "passive",  # Threads that spin are very slow on a busy machine.
    "GLOO_SOCKET_IFNAME": "lo",
}

# Words for `where`. MARKED stands for each line of the script that ends in `# <-`.
MARKED = "# <-"
DATA = ("batch", "sample", "loader", "dataset", "input", "__getitem__")
# For a step or a place that varies with the machine.
ANY = None

op_level = pytest.mark.skipif(torch.__version__.startswith("1."), reason="ops are recorded from torch 2.0")
needs_torchscript = pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this torch has no TorchScript")


def needs_torch(major, minor):
    version = tuple(map(int, torch.__version__.split(".")[:2]))
    return pytest.mark.skipif(version < (major, minor), reason=f"needs torch {major}.{minor}")


def _several(value):
    return value if isinstance(value, tuple) else (value,)


def _states(text, value):
    """Whether a side of a piece of evidence gives this word or number, in whatever notation."""
    if isinstance(value, str):
        return value.lower() in str(text).lower()
    numbers = re.findall(r"-?\d+\.?\d*(?:e[-+]?\d+)?", str(text))
    return any(math.isclose(float(number), value, rel_tol=1e-5) for number in numbers)


@dataclass
class Finding:
    """What a finding must say. A tuple gives alternatives, of which one must hold."""

    cause: object
    step: object
    where: object
    evidence: object = ()  # a word in a key or a value of the evidence
    values: tuple = ()  # what one piece of evidence gives for side a and for side b

    def check(self, found, marked_lines):
        assert found["cause"] in _several(self.cause)
        assert self.step is ANY or found["step"] in _several(self.step)
        assert found["where"]
        if self.where is not ANY:
            words = [re.escape(word) for word in _several(self.where) if word != MARKED]
            if MARKED in _several(self.where):
                words += [rf"train\.py:{line}\b" for line in marked_lines]
            assert re.search("|".join(words), str(found["where"]), re.IGNORECASE)
        if self.evidence:
            cited = " ".join(f"{item['key']} {item['a']} {item['b']}" for item in found["evidence"])
            assert any(_states(cited, word) for word in _several(self.evidence))
        if self.values:
            a, b = self.values
            assert any(_states(item["a"], a) and _states(item["b"], b) for item in found["evidence"])
        assert found["advice"]
        assert len({str(item) for item in found["evidence"]}) == len(found["evidence"]), "evidence is repeated"


@dataclass
class Run:
    path: Path
    output: str

    def edited(self):
        """The file's database, whose checksum is set right afterwards."""
        return runpy.run_path(str(ROOT / "tests/cli/checksum.py"))["edited"](self.path)

    def printed(self, label):
        return re.findall(rf"^{label} (\w+)$", self.output, re.MULTILINE)

    @property
    def result(self):
        assert self.printed("result"), "the case returned nothing"
        return self.printed("result")[-1]


def samebits(*arguments):
    return subprocess.run([SAMEBITS, *map(str, arguments)], capture_output=True, text=True, timeout=TIMEOUT)


@dataclass
class Pair:
    a: Run
    b: Run
    marked_lines: list

    @property
    def agree(self):
        """By the scripts' own digests of their results, which owe nothing to the recorder."""
        return self.a.result == self.b.result

    def skip_if_equal(self):
        __tracebackhide__ = True  # The skip is reported at the test's line.
        if self.agree:
            pytest.skip("both sides give the same bits on this machine")
        return self

    def identical(self):
        assert self.agree, "the case is wrong: its sides end with other results"
        if RECORDED:
            verdict = self._verdict("identical")
            assert verdict["findings"] == []
            assert verdict["steps_compared"] > 0

    def diverged(self, *finding, then=(), felt=None, **more):
        """The verdict has this Finding, the one in `then`, and no other.

        `felt` is the first call of an optimizer to leave other weights, where that is not the finding's step.
        """
        expected = [Finding(*finding, **more), *_several(then)]
        assert not self.agree, "the case is wrong: its sides end with the same results"
        if not RECORDED:
            return self._check_weights_part_at(expected[0].step if felt is None else felt)
        found = self._verdict("diverged")["findings"]
        assert len(found) == len(expected)
        for wanted, given in zip(expected, found):
            wanted.check(given, self.marked_lines)

    def has_steps(self, count):
        if RECORDED:
            for run in (self.a, self.b):
                shown = samebits("show", run.path, "--json")
                assert shown.returncode == 0, shown.stderr
                assert json.loads(shown.stdout)["steps"] == count
        return self

    def _verdict(self, expected):
        text = samebits("diff", self.a.path, self.b.path)
        done = samebits("diff", self.a.path, self.b.path, "--json")
        print(text.stdout, text.stderr, done.stdout)  # pytest shows it if the test fails
        verdict = json.loads(done.stdout)
        assert verdict["verdict"] == expected
        assert text.stdout.startswith(expected.upper())
        assert text.returncode == done.returncode == ["identical", "diverged"].index(expected)
        return verdict

    def _check_weights_part_at(self, step):
        updates = zip_longest(self.a.printed("weights"), self.b.printed("weights"))
        first = next((index for index, (a, b) in enumerate(updates) if a != b), math.inf)
        assert step is ANY or first in _several(step)


NEVER = math.inf  # For `felt`: no optimizer leaves other weights.


def _script_text(case, a, b, seeded):
    source = Path(inspect.getsourcefile(case)).read_text()
    lines = source.splitlines()
    script = [""] * len(lines)
    for node in ast.parse(source).body:
        text = lines[node.lineno - 1 : node.end_lineno]
        shared = isinstance(node, (ast.Import, ast.ImportFrom, ast.ClassDef, ast.FunctionDef))
        decorated = getattr(node, "decorator_list", None)
        if shared and not decorated and not text[0].startswith(("def test_", "import pytest", "from harness")):
            script[node.lineno - 1 : node.end_lineno] = text
    text, first = inspect.getsourcelines(case)
    script[first - 1 : first - 1 + len(text)] = textwrap.dedent("".join(text)).splitlines()
    script += ["import sys", "import prelude"]
    script += ["prelude.seed_everything(0)"] * seeded
    script += ["prelude.print_weights_after_each_update()"] * (not RECORDED)
    script += [f"prelude.print_result({case.__name__}(*({a!r} if sys.argv[1] == 'a' else {b!r})))"]
    return "\n".join(script) + "\n"


class WarmProcess:
    """The other end of warm.py, started when it is first needed."""

    def __init__(self):
        self.process = None

    def run(self, arguments, folder, run_file):
        if self.process is None:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            self.process = subprocess.Popen([sys.executable, HERE / "warm.py"], env=ENVIRONMENT, **pipes)
        request = {"arguments": arguments, "folder": folder, "run_file": run_file, "timeout": TIMEOUT}
        print(json.dumps(request, default=str), file=self.process.stdin, flush=True)
        status = int(self.process.stdout.readline())
        return status, (folder / "stdout").read_text(), (folder / "stderr").read_text()

    def close(self):
        if self.process:
            self.process.communicate(timeout=TIMEOUT)


class Comparer:
    def __init__(self, warm, folder):
        self.warm = warm
        self.folder = folder
        self.pairs = 0

    def __call__(self, case, a=(), b=(), *, seeded=True, fresh=False, env=({}, {}), launches=(1, 1), tries=1):
        """Runs case(a) and case(b), each in an empty folder. The arguments are literals; a tuple is several of them.

        seeded    torch, NumPy and `random` get the seed 0 first
        fresh     each side needs a new process, as it does with `env` or `launches`
        env       each side's environment variables
        launches  how many times in a row a shell starts each side's script
        tries     how many pairs to run in search of one whose results differ
        """
        fresh = fresh or any(env) or launches != (1, 1) or WAY == "command"
        text = _script_text(case, _several(a), _several(b), seeded)
        marked_lines = [number for number, line in enumerate(text.splitlines(), 1) if line.endswith(MARKED)]
        for _ in range(tries):
            self.pairs += 1
            script = self.folder / f"pair{self.pairs}" / "train.py"
            script.parent.mkdir()
            script.write_text(text)
            pair = Pair(*(self._run(script, *side, fresh) for side in zip("ab", env, launches)), marked_lines)
            if not pair.agree:
                break
        return pair

    def _run(self, script, side, env, launches, fresh):
        folder, run_file = script.parent / side, script.parent / f"{side}.db"
        folder.mkdir()
        if fresh:
            command = [sys.executable, str(script), side]
            if launches > 1:
                command = ["sh", "-c", " && ".join([shlex.join(command)] * launches)]
            if RECORDED:
                command = [SAMEBITS, "record", "-o", run_file, "--", *command]
            done = subprocess.run(
                command, cwd=folder, env={**ENVIRONMENT, **env}, capture_output=True, text=True, timeout=TIMEOUT
            )
            status, output, errors = done.returncode, done.stdout, done.stderr
        else:
            status, output, errors = self.warm.run([script, side], folder, run_file if RECORDED else None)
        print(errors, end="", file=sys.stderr)
        assert status == 0, f"side {side} of {script} failed"
        return Run(run_file, output)

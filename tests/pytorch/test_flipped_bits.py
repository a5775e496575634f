import json
import subprocess
import sys

from harness import ENVIRONMENT, HERE, TIMEOUT, op_level
from recorded import LONG


@op_level
def test_every_flipped_bit_is_named_by_step_and_op(tmp_path):
    trials = 1000 if LONG else 50
    command = [sys.executable, HERE / "flips.py", str(trials)]
    done = subprocess.run(command, cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True, timeout=4 * TIMEOUT)
    assert done.returncode == 0, done.stderr
    counts = json.loads(done.stdout.splitlines()[-1])
    assert "miss" not in counts, done.stdout
    assert counts["finding"] > counts["note"] > 0

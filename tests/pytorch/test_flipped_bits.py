import json
import subprocess
import sys

from harness import ENVIRONMENT, HERE, TIMEOUT, op_level
from recorded import LONG

# In a copy; in a later output; in logits that leave the loss as it is; in an update that is then too small to count.
RARE = [74, 92, 399, 952]


@op_level
def test_every_flipped_bit_is_named_by_step_and_op(tmp_path):
    seeds = range(1000) if LONG else [*range(15), *RARE]
    command = [sys.executable, HERE / "flips.py", *map(str, seeds)]
    done = subprocess.run(command, cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True, timeout=4 * TIMEOUT)
    assert done.returncode == 0, done.stderr
    counts = json.loads(done.stdout.splitlines()[-1])
    assert "miss" not in counts, done.stdout
    assert counts["finding"] > counts["note"] > 0

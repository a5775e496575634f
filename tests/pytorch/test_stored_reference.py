"""A reference that an earlier release recorded still guards its training."""

import shutil
import subprocess
import sys

from harness import ENVIRONMENT, ROOT, SAMEBITS, TIMEOUT, op_level


@op_level
def test_an_exact_reference_of_format_1_passes(tmp_path):
    for name in ("exact.db", "train.py"):
        shutil.copy(ROOT / "fixtures/format-1" / name, tmp_path)
    command = [SAMEBITS, "check", "exact.db", "--", sys.executable, "train.py", "0.1", "{out}"]
    done = subprocess.run(command, cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True, timeout=TIMEOUT)
    assert done.stdout.startswith("IDENTICAL over 3 steps"), done.stdout + done.stderr

"""Runs tests/probe/vision.c, which is built beside the C tests."""

import subprocess
from pathlib import Path

import pytest
from support import ROOT, SAMEBITS

PROBE = Path(SAMEBITS).parent / "tests/vision_probe"
SAMPLES = ROOT.parent / "shared/data"
needs_probe = pytest.mark.skipif(not PROBE.exists(), reason="the C tests are not built")
needs_samples = pytest.mark.skipif(not SAMPLES.is_dir(), reason="there are no sample files beside the checkout")


def run(*words, env=None):
    """Exits 0, or 2 for bad input."""
    done = subprocess.run([PROBE, *map(str, words)], capture_output=True, timeout=60, env=env)
    assert done.returncode in (0, 2), done.stderr
    assert len(done.stderr.splitlines()) == (done.returncode == 2), done.stderr
    return done


def output(*words):
    done = run(*words)
    assert done.returncode == 0, done.stderr
    return done.stdout


def complaint(*words):
    done = run(*words)
    assert done.returncode == 2
    return done.stderr.decode()

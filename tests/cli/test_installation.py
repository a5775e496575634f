"""What needs no new build. scripts/check-install and scripts/check-bare-debian try each way of installing whole."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, SAMEBITS, SMALL

BUILD = Path(SAMEBITS).parent
pytestmark = pytest.mark.slow


def test_every_missing_package_is_named_at_once():
    nowhere = [f"-DCMAKE_FIND_ROOT_PATH={Path.cwd()}", "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY"]
    done = subprocess.run(["cmake", "-S", ROOT, "-B", "build", *nowhere], capture_output=True, text=True)
    assert done.returncode != 0
    (packages,) = re.findall("sudo apt-get install (.*)", done.stderr)
    for listing in ("scripts/configure", "docs/install.md"):
        listed = set(re.findall(r"\b(?:lib|zlib)\w+-dev\b", (ROOT / listing).read_text()))
        assert set(packages.split()) == listed - {"libc6-dev", "libopenmpi-dev"}, listing


@pytest.mark.skipif(not (BUILD / "share").is_dir(), reason="not every target was built")
def test_an_installed_prefix_can_be_moved():
    subprocess.run(["cmake", "--install", BUILD, "--prefix", Path("first").absolute()], check=True, capture_output=True)
    prefix = Path("first").rename("moved here").resolve()

    def run(*words):
        return subprocess.run([prefix / "bin/samebits", *words], check=True, capture_output=True, text=True).stdout

    run("train", SMALL)
    script = "from samebits import _native as n; n.library(); print(n.__file__, n.home(), sep='\\n')"
    module, home = map(Path, run("record", "-o", "b.db", "--", sys.executable, "-c", script).splitlines())
    assert prefix in module.parents
    assert prefix in home.parents
    assert {path.name for path in home.glob("modules/*")} == {path.name for path in BUILD.glob("modules/*.so")}
    assert ("the module is there" in run("doctor")) == (BUILD / "modules/samebits-mpi.so").exists()
    for manual in (BUILD / "share").rglob("*"):
        assert (prefix / manual.relative_to(BUILD)).exists()

"""Starts ranks with Open MPI's mpirun, on this host or on two that are network namespaces."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from support import SAMEBITS, SMALL, as_flags

BUILD = Path(SAMEBITS).parent
has_mpi = bool(shutil.which("mpirun")) and (BUILD / "modules/samebits-mpi.so").exists()
needs_mpi = pytest.mark.skipif(not has_mpi, reason="Open MPI is not installed, or was not when samebits was built")

MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--quiet"]
# Looking for other fabrics takes most of a short run. Open MPI frees little of what it allocates.
SETTINGS = {
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":detect_leaks=0:verify_asan_link_order=0",
}


def spy(**settings):
    """The variables with which tests/mpi/spy.c watches a rank."""
    preload = {"LD_PRELOAD": str(BUILD / "tests/libmpi_spy.so")}
    return preload | {f"SPY_{name.upper()}": str(value) for name, value in settings.items()}


def command(path, ranks, *changes, config=SMALL, launcher=MPIRUN):
    """`ranks` is a count, or for each a list of its own changes, among which a dict holds variables."""
    words = []
    for own in [[]] * ranks if isinstance(ranks, int) else ranks:
        variables = [f"{name}={value}" for each in own if isinstance(each, dict) for name, value in each.items()]
        flags = as_flags(["--threads 1", *changes, *(each for each in own if isinstance(each, str))])
        words += [":", "-n", "1", "env", *variables, SAMEBITS, "train", str(config), "-o", str(path), *flags]
    return [*launcher, *words[1:]]


def train_on(ranks, path, *changes, status=0, env=None, **how):
    """`status` may be None for any failure."""
    environment = {**os.environ, **SETTINGS, **(env or {})}
    done = subprocess.run(
        command(path, ranks, *changes, **how), capture_output=True, text=True, timeout=120, env=environment
    )
    assert done.returncode == status or (status is None and done.returncode != 0), done.stdout + done.stderr
    return done


@contextmanager
def two_hosts(slots):
    """Yields the arguments of train_on for hosts called near and far, and a function that counts what far has sent."""
    near, far = (f"samebits-{os.getpid()}-{name}" for name in ("near", "far"))

    def ip(words):
        return subprocess.run(["ip", *words.split()], capture_output=True, text=True, check=True).stdout

    def enter(space, host):
        return ["ip", "netns", "exec", space, "unshare", "--uts", "sh", "-c", f'hostname {host} && exec "$@"', "sh"]

    try:
        try:
            for space in (near, far):
                ip(f"netns add {space}")
            ip(f"link add wire netns {near} type veth peer name wire netns {far}")
        except (OSError, subprocess.CalledProcessError):
            pytest.skip("network namespaces need iproute2 and root")
        for number, space in enumerate((near, far), 1):
            ip(f"-n {space} address add 192.0.2.{number}/24 dev wire")
            for device in ("wire", "lo"):
                ip(f"-n {space} link set {device} up")
        agent = Path("agent").resolve()  # in place of ssh
        agent.write_text(f'#!/bin/sh\nshift\nexec ip netns exec {far} unshare --uts sh -c "hostname far; $*"\n')
        agent.chmod(0o755)
        hosts = Path("hosts").resolve()
        hosts.write_text("".join(f"192.0.2.{number} slots={count}\n" for number, count in enumerate(slots, 1)))
        settings = {"OMPI_MCA_btl": "self,vader,tcp", "OMPI_MCA_oob_tcp_if_include": "wire"}
        launcher = [*enter(near, "near"), *MPIRUN, "--hostfile", str(hosts), "--mca", "plm_rsh_agent", str(agent)]
        yield (
            {"launcher": launcher, "env": settings},
            lambda: int(ip(f"netns exec {far} cat /sys/class/net/wire/statistics/tx_bytes")),
        )
    finally:
        for space in (near, far) if shutil.which("ip") else ():
            subprocess.run(["ip", "netns", "delete", space], capture_output=True, check=False)

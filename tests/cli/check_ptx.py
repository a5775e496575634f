"""Holds the exact kernels' PTX to IEEE operations that no later tool may fuse, and their registers to no spills.

Usage: check_ptx.py BUILD_FOLDER [FAMILY]... compiles with that build's own commands, for its families or these:
numbers such as 86, or blackwell (in a toolkit that lacks it, the newest).
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Any other instruction with a floating-point type is a fault, so one that nobody thought of cannot slip through.
ALLOWED = re.compile(
    r"""(add|sub|mul|fma|div|rcp|sqrt)\.rn\.f(32|64)
      | (mov|selp|neg|abs|copysign)\.f(32|64)
      | setp\.(eq|ne|lt|le|gt|ge|equ|neu|ltu|leu|gtu|geu|num|nan)\.f(32|64)
      | (ld|st)(\.(param|global|shared|const|nc|v2|v4))*\.f(32|64)
      | cvt\.f64\.f32 | cvt\.rn\.f32\.f64 | cvt\.rn\.f(32|64)\.[su]32""",
    re.VERBOSE,
)
FLOATING = re.compile(r"\.(f16|bf16|tf32|f32|f64|e\dm\d)|^w?g?mma\b")
# A call would hide its arithmetic, and local memory is a spill that ptxas was never asked for.
UNSEEN = re.compile(r"^call\b|\.local\b")


def faults_in_ptx(ptx):
    faults = set()
    for kernel in re.split(r"^(?=.*\.(?:entry|func)\b)", re.sub(r"//.*", "", ptx), flags=re.MULTILINE)[1:]:
        name = re.search(r"(\w+)\(", kernel)[1]
        for instruction in re.findall(r"[;{}:]\s*(?:@!?%?\w+\s+)?([a-z][\w.:]*)(?=[\s;])", kernel):
            if UNSEEN.search(instruction) or (FLOATING.search(instruction) and not ALLOWED.fullmatch(instruction)):
                faults.add(f"{instruction} in {name}")
    return sorted(faults)


def spills_in(report):
    """From what ptxas -v says. Returns them, and the number of kernels."""
    kernels = re.findall(r"Function properties for (\S+)\s+(\d+) bytes stack frame, (\d+) bytes spill stores", report)
    return [f"a spill or stack frame in {name}" for name, *sizes in kernels if sizes != ["0", "0"]], len(kernels)


def cuda_commands(build):
    """For each .cu file of the build: nvcc with its flags, the file, and the families that it is built for."""
    entries = json.loads(Path(build, "compile_commands.json").read_text())
    commands = []
    for entry in (entry for entry in entries if entry["file"].endswith(".cu")):
        words = shlex.split(entry["command"])
        words = words[: words.index("-c")]
        if "--options-file" in words:  # relative to where the build runs
            at = words.index("--options-file") + 1
            words[at] = str(Path(entry["directory"], words[at]))
        flags = [word for word in words if not word.startswith("--generate-code")]
        commands.append((flags, entry["file"], sorted(set(re.findall(r"sm_(\d+)", entry["command"])), key=int)))
    return commands


def check(flags, source, family):
    """Returns the faults, and the number of kernels."""
    with tempfile.TemporaryDirectory() as folder:
        ptx = Path(folder, "kernels.ptx")
        subprocess.run([*flags, f"-arch=sm_{family}", "-ptx", str(source), "-o", str(ptx)], check=True)
        assemble = [flags[0], f"-arch=sm_{family}", "-Wno-deprecated-gpu-targets", "-cubin", "-Xptxas=-v"]
        report = subprocess.check_output(
            [*assemble, str(ptx), "-o", f"{ptx}.cubin"], stderr=subprocess.STDOUT, text=True
        )
        spills, kernels = spills_in(report)
        text = ptx.read_text()
    if kernels == 0 or kernels != text.count(".entry"):
        spills.append("ptxas did not report on every kernel")
    return faults_in_ptx(text) + spills, kernels


def named_family(nvcc, name):
    known = [int(code) for code in re.findall(r"\d+", subprocess.check_output([nvcc, "--list-gpu-code"], text=True))]
    return name if name != "blackwell" else 100 if 100 in known else max(known)


def main(build, *families):
    commands = cuda_commands(build)
    if not commands:
        sys.exit(f"{build} has no CUDA kernels")
    failed = False
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for family in [named_family(commands[0][0][0], name) for name in families] or commands[0][2]:
            jobs = [pool.submit(check, flags, source, family) for flags, source, _ in reversed(commands)]
            faults = [fault for job in jobs for fault in job.result()[0]]
            kernels = sum(job.result()[1] for job in jobs)
            print(*faults, f"sm_{family}: {kernels} kernels, {len(faults)} faults", sep="\n", flush=True)
            failed |= bool(faults)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 1 else __doc__)

"""Runs the commands that the manual shows, a page at a time in one shell, and checks its links and flags.

A `sh` block has commands, and a `console` block has commands after `$ ` with their output, in which `...` is any text
and numbers may be others. A comment before a block may say:

    not run: REASON   only its flags are checked
    varies: REASON    of its output, only the first word must hold
    slow              its page runs only with SAMEBITS_LONG_TESTS=1, as in scripts/check-manual

`python` is SAMEBITS_TEST_PYTHON. Trainings other than `shapes` are cut to two steps.
"""

import json
import os
import platform
import re
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import logs
import pytest
from launcher import MPIRUN, SETTINGS, has_mpi
from photo_sets import noise, on_folder, photos, png, write_files
from support import ROOT, SAMEBITS, SMALL, samebits, train

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PYTHON = os.environ.get("SAMEBITS_TEST_PYTHON")
FASHION = Path("/usr/share/datasets/fashion-mnist")
BLOCK = re.compile(r"(?:<!-- ([^\n]*) -->\n)?^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PREAMBLE = """
samebits() {
    if [[ $1 == train && $2 == @(fashion*|retinanet*|resnet*) && $* != *--steps* ]]; then set -- "$@" --steps 2; fi
    command samebits "$@"
}
mpirun() { command %s "$@"; }
"""


@dataclass
class Command:
    text: str
    remark: str
    shown: list = field(default_factory=list)


def commands_of(page):
    commands = []
    for remark, language, body in BLOCK.findall(page.read_text()):
        for line in re.split(r"(?<!\\)\n", body.rstrip()) if language in ("sh", "console") else ():
            if language == "sh" or line.startswith("$ "):
                commands.append(Command(line.removeprefix("$ "), remark))
            else:
                commands[-1].shown.append(line)
    return [command for command in commands if "not run: " not in command.remark]


def write_cells():
    images = [{"id": number, "file_name": f"{number}.png", "width": 64, "height": 64} for number in range(2)]
    boxes = [{"id": each["id"], "image_id": each["id"], "category_id": 1, "bbox": [8, 8, 30, 30]} for each in images]
    labels = json.dumps({"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "cell"}]}).encode()
    files = {"_annotations.coco.json": labels} | {each["file_name"]: png(noise(each["id"], 64, 64)) for each in images}
    for split in ("train", "valid"):
        write_files(f"cells/{split}", files)


def write_run_of_photos():
    write_files("photos", photos())
    train("run.db", *on_folder("photos"))


def write_logs():
    logs.ultralytics("runs/detect/train8", [3.3276, 3.1], device="cpu")
    logs.ultralytics("runs/detect/train14", [3.2887, 3.2], device="cuda:0")
    logs.write("output/log.txt", logs.d2_launch([19, 39]))


# What each page takes for granted, beside train.py.
GIVEN = {
    "data.md": lambda: shutil.copy(SMALL, "c.yaml"),
    "detection.md": write_cells,
    "gpu.md": lambda: train("a.db"),
    "import.md": write_logs,
    "reports.md": lambda: (train("a.db"), train("b.db")),
    "run-file.md": write_run_of_photos,
}


def without_numbers(text):
    return re.sub(r"\b[0-9a-f]{16,}\b|\d+(\.\d+)?(e[-+]\d+)?", "0", " ".join(text.split()))


def check(command, status, output):
    first = command.shown[0].split()[0] if command.shown else ""
    expected = {"DIVERGED": 1, "INCOMPLETE": 2, "samebits:": 2}.get(first, 0)
    assert status == expected, f"{command.text}\n{output}"
    for piece in [first] if "varies: " in command.remark else "\n".join(command.shown).split("..."):
        assert without_numbers(piece) in without_numbers(output), f"{command.text}\n{output}"


def skip_unless_possible(commands):
    script = "\n".join(command.text for command in commands)
    is_slow = any("slow" in command.remark for command in commands)
    lacks = {
        "SAMEBITS_TEST_PYTHON is not set": "python " in script and not PYTHON,
        "it is slow; scripts/check-manual runs it": is_slow and not os.environ.get("SAMEBITS_LONG_TESTS"),
        "dataset-fashion-mnist is missing": "fashion" in script and not FASHION.is_dir(),
        "it plays an older x86 CPU": "SSE41" in script and platform.machine() != "x86_64",
        "Open MPI is missing": "mpirun" in script and not has_mpi,
        "sqlite3 is missing": "sqlite3" in script and not shutil.which("sqlite3"),
    }
    for reason, holds in lacks.items():
        if holds:
            pytest.skip(reason)


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if commands_of(page)], ids=lambda page: page.name)
def test_the_commands_do_what_the_page_shows(page):
    commands = commands_of(page)
    skip_unless_possible(commands)
    shutil.copy(ROOT / "examples/train.py", ".")
    GIVEN.get(page.name, list)()
    script = PREAMBLE % " ".join(MPIRUN)
    for number, command in enumerate(commands):
        script += f"{{ {command.text}\n}} >.{number}.output 2>&1; echo $? >.{number}.status\n"
    path = os.pathsep.join([str(Path(SAMEBITS).parent), str(Path(PYTHON or ".").parent), os.environ["PATH"]])
    environment = os.environ | SETTINGS | {"PATH": path, "OMP_WAIT_POLICY": "passive"}
    subprocess.run(["bash", "-O", "extglob", "-c", script], env=environment, stdin=subprocess.DEVNULL, check=True)
    for number, command in enumerate(commands):
        check(command, int(Path(f".{number}.status").read_text()), Path(f".{number}.output").read_text())


def test_no_command_escapes_the_test_in_a_plain_block():
    for page in set(PAGES) - {ROOT / "docs/commands.md"}:  # which has synopses
        for _, language, body in BLOCK.findall(page.read_text()):
            assert language or not re.search(r"^(\$|samebits|scripts/\S+|mpirun|pip) ", body, re.MULTILINE), page.name


def test_every_flag_in_the_manual_is_one_of_its_command():
    names = re.findall(r"^  (\w+) ", samebits("--help").stdout, re.MULTILINE)
    flags = {name: {"--help", *re.findall(r"--[\w-]+", samebits(name, "--help").stdout)} for name in names}
    for page in PAGES:
        text = page.read_text().replace("\\\n", " ")
        for name, rest in re.findall(rf"(?:samebits |`)({'|'.join(names)})( [^`\n;]*)", text):
            assert set(re.findall(r"--[\w-]+", rest.split(" -- ")[0])) <= flags[name], f"{page.name}: {name}{rest}"
    documented = (ROOT / "docs/commands.md").read_text()
    assert {flag for each in flags.values() for flag in each if flag not in documented} == set()


def test_links_and_paths_lead_somewhere():
    def anchors(page):
        titles = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    broken = []
    for page in PAGES:
        text = BLOCK.sub("", page.read_text())
        for target, anchor in re.findall(r"\]\((?!http)([^#)]*)#?([^)]*)\)", text):
            path = page.parent / target if target else page
            if not path.exists() or (anchor and anchor not in anchors(path)):
                broken.append(f"{page.name}: {target}#{anchor}")
        folders = "base|bench|capture|cli|cmake|compare|engine|examples|fixtures|python|scripts|seeds|tests"
        for path in re.findall(rf"`((?:{folders})/[\w./-]*)[` ]", text):
            if not (ROOT / path).exists():
                broken.append(f"{page.name}: {path}")
    assert broken == []
    linked = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name}" not in linked] == []

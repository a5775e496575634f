"""--help, and the man page and completions that the build writes from the same tables."""

import contextlib
import os
import pty
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from logs import nvidia_smi, ultralytics, write
from support import ROOT, SAMEBITS, python, samebits, train

SHARE = Path(SAMEBITS).parent / "share"
needs_manuals = pytest.mark.skipif(not SHARE.is_dir(), reason="the target 'manuals' was not built")


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


@pytest.fixture(scope="module")
def helps():
    commands = re.findall(r"^  (\w+) ", samebits("--help").stdout, re.MULTILINE)
    assert {"train", "doctor"} < set(commands)
    return {command: samebits(command, "--help").stdout for command in commands}


def options(text):
    return re.findall(r"^  (?:-\w, )?(--[\w-]+)", text, re.MULTILINE)


def test_without_a_command_the_list_goes_to_stderr():
    done = samebits(status=2)
    assert (done.stdout, done.stderr) == ("", samebits("-h").stdout)


def test_the_example_of_each_command_runs(helps):
    script = "Sender().describe(threads='1').train(2, loss=1 + 1e-7 * (ASKED['nudge'] != 0), ops=0).end()"
    write("bin/python", f"#!/bin/sh\nexec {shlex.join(python(script)[1:])}\n")
    write("bin/samebits", f'#!/bin/sh\n[ "$1" = train ] && set -- "$@" --steps 1\nexec {shlex.quote(SAMEBITS)} "$@"\n')
    for program in Path("bin").iterdir():
        program.chmod(0o755)
    environment = {**os.environ, "PATH": f"{Path('bin').absolute()}:{os.environ['PATH']}"}
    ultralytics("runs/detect/train8", [1.5, 1.25])
    write("nvidia-smi.txt", nvidia_smi("Tesla T4"))
    samebits("record", "-o", "reference.db", *python(script))
    train("laptop.db")
    shutil.copy("laptop.db", "server.db")

    for command, text in helps.items():
        assert text.startswith(f"Usage: samebits {command}")
        example = text.splitlines()[-1].removeprefix("Example: ")
        assert example.startswith(f"samebits {command}")
        for made in Path().glob("a.*"):
            shutil.rmtree(made) if made.is_dir() else made.unlink()
        if "-o a.db" not in example:
            shutil.copy("laptop.db", "a.db")
        done = subprocess.run(example, shell=True, env=environment, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, example + "\n" + done.stdout + done.stderr


def test_the_page_of_commands_has_them_all(helps):
    page = (ROOT / "docs/commands.md").read_text()
    for command, text in helps.items():
        assert f"\n## {command}\n" in page
        assert [option for option in options(text) if not re.search(rf"{option}(?![\w-])", page)] == []


@needs_manuals
@needs("mandoc")
def test_the_man_page_holds_every_help(helps):
    page = SHARE / "man/man1/samebits.1"
    subprocess.run(["mandoc", "-Tlint", "-Werror", page], check=True)
    shown = re.sub(".\b", "", subprocess.check_output(["mandoc", "-Tascii", "-Owidth=300", page], text=True))
    assert samebits("--version").stdout.strip() in shown
    for text in helps.values():
        assert " ".join(text.split()[1:]) in " ".join(shown.split())


# What is typed before the tab key, and the last word after it.
COMPLETIONS = {
    "tr": "train",
    "--v": "--version",
    "train sh": "shapes",
    "train mi": "mine.yaml",
    "train --set a.b=c -o a.db sh": "shapes",
    "train shapes mi": "mi",
    "train shapes --res": "--resume",
    "train shapes --mode v": "vendor",
    "train shapes --isa=sc": "--isa=scalar",
    "train shapes --threads mi": "mi",
    "train shapes -o lap": "laptop.db",
    "diff a.db b.db lap": "laptop.db",
    "diff --res": "--res",
    "check laptop.db sh": "shapes",
    "check sh": "sh",
    "vary -o ke": "kept",
    "vary -- my-tr": "my-trainer",
    "record --exact=w": "--exact=warn",
    "record --exact --det": "--detail",
    "record -o a.db -- my-trainer mi": "mine.yaml",
    "record -- my-trainer --for": "--for",
    "record my-tr": "my-trainer",
    "example mi": "mi",
    "example resn": "resnet18",
    "doctor mi": "mi",
}


@pytest.fixture
def shell_environment():
    for name in ("mine.yaml", "laptop.db", "kept/a.db", "key.txt", "bin/my-trainer"):
        write(name, "")
    write("bin/samebits", '#!/bin/sh\nfor last; do :; done\necho "$last" >>"$HOME/typed"\n')
    for program in Path("bin").iterdir():
        program.chmod(0o755)
    return {"HOME": str(Path.cwd()), "PATH": f"{Path.cwd()}/bin:/usr/bin:/bin", "TERM": "xterm"}


def type_into(shell, lines, environment):
    ours, theirs = pty.openpty()
    terminal = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen(["timeout", "60", "setsid", "--ctty", "--wait", *shell], env=environment, **terminal):
        os.close(theirs)
        os.write(ours, "".join(f"{line}\n" for line in [*lines, "exit"]).encode())
        with contextlib.suppress(OSError):  # which is how a terminal ends
            while os.read(ours, 4096):
                pass
    os.close(ours)


BASH = f"source {shlex.quote(str(SHARE))}/bash-completion/completions/samebits"
LIBRARY = Path("/usr/share/bash-completion/bash_completion")
ZSH = f"fpath+=({shlex.quote(str(SHARE))}/zsh/site-functions); autoload compinit; compinit -u -D; unsetopt automenu"


@needs_manuals
@pytest.mark.parametrize(
    ("shell", "setup"),
    [
        pytest.param("bash --norc", BASH, id="bash"),
        pytest.param(
            "bash --norc",
            f"source {LIBRARY}; {BASH}",
            id="bash-completion",
            marks=pytest.mark.skipif(not LIBRARY.exists(), reason="bash-completion is not installed"),
        ),
        pytest.param("zsh -f", ZSH, id="zsh", marks=needs("zsh")),
    ],
)
def test_the_tab_key_completes(shell, setup, shell_environment):
    type_into(shell.split(), [setup, *(f"samebits {line}\t" for line in COMPLETIONS)], shell_environment)
    last_words = [word.rstrip("/=") for word in Path("typed").read_text().splitlines()]
    assert dict(zip(COMPLETIONS, last_words)) == COMPLETIONS


@needs_manuals
@needs("fish")
def test_fish_completes(helps, shell_environment):
    uncounted = ("train shapes mi", "check sh", "record my-tr")  # fish's rules do not count operands
    cases = {line: word for line, word in COMPLETIONS.items() if line not in uncounted}
    lines = [*cases, *(f"{command} --" for command in helps)]
    script = "source $argv[1]; for line in $argv[2..]; echo (complete -C samebits\\ $line | string split -f1 \\t); end"
    command = ["fish", "--no-config", "-c", script, "--", SHARE / "fish/vendor_completions.d/samebits.fish", *lines]
    done = subprocess.run(command, env=shell_environment, capture_output=True, text=True, check=True)
    assert done.stderr == ""
    offers = dict(zip(lines, map(str.split, done.stdout.splitlines())))
    for line, word in cases.items():
        typed = line.split()[-1]
        assert [offer.rstrip("/") for offer in offers[line] if offer.startswith(typed)] == [word] * (word != typed), (
            line
        )
    for command, text in helps.items():
        assert {re.sub("=.*", "", offer) for offer in offers[f"{command} --"]} == {"--help", *options(text)}

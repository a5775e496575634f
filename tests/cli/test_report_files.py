"""The files of --html and --junit agree with the exit status, replace nothing of worth, and keep text as text."""

import os
import re
import shutil
import subprocess
import unicodedata
from pathlib import Path

import pytest
from checksum import edit
from report_reader import HOSTILE, STRUCTURAL, Page, import_losses, junit, plant, plant_everywhere, record, text_columns
from support import SAMEBITS, refusal, samebits, train

BOTH = ["--html", "r.html", "--junit", "r.xml"]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for name, changes in {"a": [], "b": ["--mode vendor", "train.optimizer.lr=0.06"], "short": ["--steps 1"]}.items():
        train(folder / f"{name}.db", "train.steps=3", *changes)
    return folder


@pytest.fixture(autouse=True)
def _with_runs(runs, _in_empty_folder):
    for path in runs.glob("*.db"):
        shutil.copy(path, ".")


@pytest.mark.parametrize(
    ("others", "status", "tag", "kind"),
    [
        (["a.db"], 0, "system-out", None),
        (["b.db"], 1, "failure", "kernel"),
        (["short.db"], 2, "error", "incomplete"),
        (["a.db", "a.db"], 0, "system-out", None),
        (["a.db", "b.db"], 1, "failure", "kernel"),
        (["a.db", "short.db"], 2, "error", "incomplete"),
    ],
)
def test_junit_agrees_with_the_exit_status(others, status, tag, kind):
    said = samebits("diff", "a.db", *others, status=status).stdout
    samebits("diff", "a.db", *others, "--json", "--junit", "r.xml", status=status)
    name, result = junit()
    assert name == " vs ".join(["a.db", *others])
    assert (result.tag, result.get("type"), result.text) == (tag, kind, said)
    assert result.get("message") == (said.splitlines()[0] if status else None)


@pytest.mark.parametrize(
    "arguments",
    [["a.db", "absent.db"], ["a.db"], ["--wrong", "a.db", "a.db"], ["a.db", "a.db", "--steps", "x"]],
    ids=" ".join,
)
def test_trouble_replaces_an_older_pass(arguments):
    samebits("diff", "a.db", "a.db", *BOTH)
    reason = refusal("diff", *arguments, *BOTH).removeprefix("samebits: ")
    result = junit()[1]
    assert (result.tag, result.get("type"), result.get("message")) == ("error", "trouble", reason)
    assert Page().text("verdict") == f"NO VERDICT {reason}"


def test_a_verdict_that_cannot_be_printed_is_no_pass():
    with open("/dev/full", "w") as full:
        done = subprocess.run([SAMEBITS, "diff", "a.db", "a.db", *BOTH], stdout=full, stderr=subprocess.DEVNULL)
    assert (done.returncode, junit()[1].tag) == (2, "error")


def test_an_older_pass_is_gone_before_a_check_begins_to_train():
    record("reference.db", [1])
    samebits("diff", "a.db", "a.db", *BOTH)
    samebits("check", "reference.db", *BOTH, "--", "sh", "-c", "mkdir seen; cp r.* seen", status=2)
    assert "stopped before it had a verdict" in junit("seen/r.xml")[1].get("message")
    assert Page("seen/r.html").text("verdict").startswith("NO VERDICT")


@pytest.mark.parametrize("option", ["--html", "--junit"])
def test_a_report_replaces_no_run_file_and_nothing_that_is_no_file(option):
    os.symlink("b.db", "link.html")
    os.symlink("nowhere", "broken")
    os.mkfifo("pipe")
    Path("cut.db").write_bytes(b"SQL")
    before = {path: path.read_bytes() for path in Path().glob("*.db")}
    for path, words in {
        "a.db": "is a run file",
        "short.db": "is a run file",
        "link.html": "is a run file",
        "./cut.db": "one of the command's inputs",
        ".": "is a folder",
        "pipe": "is a pipe",
        "broken": "broken link",
        "absent/report": "cannot write absent/report",
    }.items():
        assert words in refusal("diff", "a.db", "cut.db", option, path)
    assert "both name" in refusal("check", "a.db", "-o", "new.db", option, "./new.db")
    assert {path: path.read_bytes() for path in Path().glob("*.db")} == before
    assert not list(Path().glob("*.part"))


def test_one_name_for_both_reports_is_refused_and_holds_the_error():
    assert "both name" in refusal("diff", "a.db", "a.db", "--html", "r.xml", "--junit", "./r.xml")
    assert junit()[1].tag == "error"


def test_a_link_is_written_through():
    Path("old.xml").write_text("old")
    os.symlink("old.xml", "r.xml")
    samebits("diff", "a.db", "a.db", "--junit", "r.xml")
    assert junit("old.xml")[1].tag == "system-out"


def test_a_report_is_whole_or_absent():
    limited = ["sh", "-c", 'trap "" XFSZ; ulimit -f 40; exec "$@"', "sh"]  # the page without a verdict fits
    done = subprocess.run([*limited, SAMEBITS, "diff", "a.db", "b.db", *BOTH], capture_output=True, text=True)
    assert done.returncode == 2
    assert "cannot write r.html: File too large" in Page().text("verdict")
    assert junit()[1].tag == "error"
    assert not list(Path().glob("*.part"))


def assert_harmless(text):
    assert not {c for c in text if unicodedata.category(c) in ("Cc", "Cf", "Cn", "Zl", "Zp")} - {"\n"}


def outputs_on(hostile, other):
    """All that the commands print of a hostile file. Their reports must hold nothing but the usual elements."""
    said = ""
    for arguments in (
        ["show", hostile],
        ["show", hostile, "--json"],
        ["diff", hostile, other, "--json"],
        ["diff", other, hostile, other, *BOTH],
        ["diff", hostile, other, *BOTH],
    ):
        done = subprocess.run([SAMEBITS, *arguments], capture_output=True)
        assert done.returncode in (0, 1, 2), done.stderr
        assert len(done.stderr.splitlines()) <= 1
        said += (done.stdout + done.stderr).decode()
        if "--html" in arguments:
            page = Page()
            assert len(page.root.findall(".//script")) in (0, 2)
            assert page.root.find(".//img") is None
            assert "<!--" not in page.source
            assert_harmless(page.source + "".join(junit()[1].itertext()))
    assert_harmless(said)
    assert not re.search(r"\\u(00[0-9a-f]{2}|20..)|\\[rb]", said, re.IGNORECASE)
    return said


def test_text_in_every_column_of_an_engine_run_stays_text():
    edit("b.db", "INSERT INTO remarks VALUES ('a remark', 'warning')")
    hostile = os.fsdecode(HOSTILE.replace(b"/", b"")) + ".db"
    shutil.copy("b.db", hostile)
    plant_everywhere(hostile)
    assert "?[2J" in outputs_on(hostile, "a.db")
    page = Page()
    for section in ("verdict", "config", "environment", "kernels"):
        assert "<img src=x onerror=\"document.title='owned'\"><!--]]>&amp;%s%n'?[2J" in page.text(section)
    assert any("</script>" in row["layer"] for row in page.figures["heat_map"]["rows"])
    assert "]]>&amp;%s%n'?[2J" in junit()[1].text


def test_text_in_every_column_of_a_pytorch_run_stays_text():
    for name, value in {"c.db": 1, "d.db": 2}.items():
        record(name, [value], lambda step, value=value: [{"op": "aten::mul", "place": "N.a", "hash": value, "sum": 0}])
    edit("d.db", "INSERT INTO remarks VALUES ('a remark', 'coverage')")
    edit("d.db", "INSERT INTO seeds VALUES ('torch', '5', 'weights')")
    edit("d.db", "INSERT INTO config VALUES ('key', 'value', '', '')")
    plant_everywhere("d.db")
    assert "?[2J" in outputs_on("d.db", "c.db")
    assert "DIVERGED" in Page().text("verdict")


def test_text_in_every_column_of_an_imported_run_stays_text():
    import_losses("c", [1.5])
    import_losses("d", [1.25])
    for path in ("c.db", "d.db"):
        plant_everywhere(path)
    assert "?[2J" in outputs_on("d.db", "c.db")
    assert "</script>" in Page().figures["unit"]


@pytest.mark.slow
def test_text_in_any_one_column_stays_text():
    for table, column in text_columns("b.db"):
        shutil.copy("b.db", "c.db")
        plant("c.db", table, column)
        outputs_on("c.db", "a.db")


def test_text_in_an_error_stays_text():
    plant("b.db", "kernels", "phase")
    assert outputs_on("b.db", "a.db").count("is not a phase") == 5
    assert "<img src=x" in Page().text("verdict")


@pytest.mark.parametrize("table", ["config", "environment", "ops", "kernels", "texts"])
def test_commands_that_run_again_keep_text_as_text(table):
    for column in {column for name, column in set(text_columns("a.db")) - STRUCTURAL if name == table}:
        plant("a.db", table, column)
    said = ""
    for arguments in (
        ["check", "a.db"],
        ["replay", "a.db", "--step", "1"],
        ["diff", "b.db", "b.db", "--noise", "a.db"],
    ):
        done = subprocess.run([SAMEBITS, *arguments], capture_output=True)
        assert done.returncode in (0, 1, 2), done.stderr
        said += (done.stdout + done.stderr).decode()
    assert_harmless(said)
    assert said

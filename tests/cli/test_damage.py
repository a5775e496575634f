"""Run files that were damaged, copied at a bad moment, or made by a stranger."""

import fcntl
import os
import random
import re
import shutil
import sqlite3
import struct
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from checksum import checksum, edit, edited
from support import SAMEBITS, SMALL, contents, diff, python, query, refusal, samebits, show, train

PAGE = 4096


def test_a_commit_cut_in_half_is_undone_in_a_private_copy():
    train("b.db")
    shutil.copy("b.db", "live.db")
    database = sqlite3.connect("live.db", isolation_level=None)
    database.executescript("PRAGMA cache_size = 1; BEGIN; DELETE FROM step_records; UPDATE traces SET sketches = 1;")
    for suffix in ("", "-journal"):
        shutil.copy(f"live.db{suffix}", f"a.db{suffix}")
    database.close()
    torn = Path("a.db").read_bytes()
    assert torn != Path("b.db").read_bytes()
    diff("identical")
    assert Path("a.db").read_bytes() == torn
    assert Path("a.db-journal").exists()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: None, "cannot open b.db: No such file"),
        (lambda: Path("b.db").mkdir(), "b.db is not a run file: it is a folder"),
        (lambda: Path("b.db").touch(), "b.db is not a run file: it is empty"),
        (lambda: shutil.copy(SMALL, "b.db"), "b.db is not a run file"),
        (lambda: query("b.db", "CREATE TABLE steps (x)"), "another program's SQLite database"),
        (lambda: Path("b.db").write_bytes(Path("a.db").read_bytes()[:50]), "cut short"),
        (lambda: Path("b.db").write_bytes(Path("a.db").read_bytes()[:-5000]), "cut short"),
    ],
)
def test_what_is_not_a_run_file_gets_one_line(make, message):
    train("a.db")
    make()
    assert message in refusal("show", "b.db")
    assert message in refusal("diff", "a.db", "b.db", "--json")


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("PRAGMA user_version = 2", "has run file format 2, and this samebits reads format 1"),
        ("PRAGMA user_version = 0", "states no format"),
        ("PRAGMA journal_mode = WAL", "write-ahead log"),
        ("CREATE INDEX odd ON metrics (abs(step))", "its index 'odd' is not one that samebits wrote"),
        ("CREATE TRIGGER spy AFTER DELETE ON config BEGIN SELECT 1; END", "its trigger 'spy'"),
        ("ALTER TABLE seeds ADD COLUMN costly AS (hex(zeroblob(1000)))", "its table 'seeds'"),
        ("UPDATE step_records SET samples = samples || x'00'", "wrong length"),
        ("UPDATE traces SET sketches = x'' WHERE step = 2", "do not fit together"),
        ("DELETE FROM step_records WHERE step = 4", "step 4 is missing"),
        ("DELETE FROM step_records WHERE step = 11", "do not give the run digest"),
        ("UPDATE step_records SET loss_bits = 1 WHERE step = 4", "step 4 does not match its digest"),
        ("UPDATE step_records SET hashes = x'00'", "wrong length"),
        ("UPDATE metrics SET value = 0.99", "not as it was written"),
        ("UPDATE traces SET hashes = x'00' WHERE step = 2", "do not fit together"),
        ("DROP TABLE metrics", "damaged"),
    ],
)
def test_a_right_checksum_excuses_nothing_else(sql, message):
    train("a.db")
    shutil.copy("a.db", "b.db")
    edit("b.db", sql)
    assert message in refusal("diff", "a.db", "b.db")
    assert [path.name for path in Path().glob("b.db*")] == ["b.db"]


@pytest.mark.parametrize("keys", ["keys || x'00'", "keys || x'01000000'", "substr(keys, 5)", "zeroblob(length(keys))"])
def test_a_list_of_the_wrong_length_is_refused(keys):
    train("a.db")
    train("b.db", "seed=6")
    edit("b.db", f"UPDATE lists SET keys = CAST({keys} AS BLOB)")
    assert "do not fit together" in refusal("diff", "a.db", "b.db")


def test_text_from_a_file_cannot_steer_the_terminal():
    train("a.db")
    shutil.copy("a.db", "b.db")
    edit("b.db", "UPDATE environment SET value = CAST(? AS TEXT) WHERE key = 'cpu'", b"\x1b[2J\nIDENTICAL\xff%s")
    for command in (["show", "b.db"], ["diff", "a.db", "b.db"], ["diff", "a.db", "b.db", "--json"]):
        assert "?[2J?IDENTICAL?%s" in samebits(*command).stdout


def rows(path):
    with closing(sqlite3.connect(path)) as database:
        database.text_factory = bytes
        tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        return {name.decode(): database.execute(f"SELECT * FROM {name.decode()}").fetchall() for (name,) in tables}


def verdict_on(content):
    """Against a.db: identical, incomplete, or refused."""
    Path("b.db").write_bytes(content)
    done = subprocess.run([SAMEBITS, "diff", "a.db", "b.db"], capture_output=True, text=True, errors="replace")
    outcome = re.match(r"\w+", done.stdout or "refused")[0].lower()
    assert done.returncode == {"identical": 0, "incomplete": 2, "refused": 2}.get(outcome), done.stdout + done.stderr
    assert outcome != "refused" or done.stderr.startswith("samebits: b.db ")
    return outcome


def test_the_checksum_is_what_the_manual_says_whoever_wrote_the_file():
    train("resumed.db", "--steps 7", "train.checkpoint_every=5")
    train("resumed.db", "--resume")
    samebits("noise", SMALL, "--twins", 2, "--steps", 3, "-o", "band.db")
    samebits("record", "-o", "recorded.db", *python("Sender().describe(cpu='one').train(3, ops=2).end()"))
    Path("metrics.csv").write_text("step,epoch,train_loss\n0,0,-0.0\n1,0,nan\n2,0,2.0\n3,0,0.5\n")
    samebits("import", "metrics.csv", "-o", "imported.db")
    for path in ("resumed.db", "band.db", "recorded.db", "imported.db"):
        with closing(sqlite3.connect(path)) as database:
            assert database.execute("SELECT value FROM checksum").fetchall() == [(checksum(database),)]
        show(path)


def test_a_change_to_any_column_of_any_table_is_found():
    train("a.db", "--steps 6")
    with edited("a.db") as database:  # a row for each table that this run leaves empty
        database.execute("INSERT INTO files VALUES ('other', 0, x'00', 1, x'00')")
        database.execute("INSERT INTO samples VALUES (0, 0, 'name', zeroblob(8))")
        database.execute("INSERT INTO results VALUES (0, 0, zeroblob(16))")
        database.execute("INSERT INTO remarks VALUES ('text', 'coverage')")
        database.execute("INSERT INTO band VALUES (0, 'loss', 0, 9)")
    show("a.db")
    for table, content in rows("a.db").items():
        assert content, table
        changes = [f"DELETE FROM {table}"] + [
            f"UPDATE {table} SET {name} = " + (f"{name} + 1000000" if kind in ("INTEGER", "REAL") else f"{name} || 'x'")
            for _, name, kind, *_ in query("a.db", f"PRAGMA table_info({table})")
        ]
        for change in changes:
            shutil.copy("a.db", "b.db")
            query("b.db", change)
            assert "do not match their checksum" in refusal("diff", "a.db", "b.db"), change


def test_a_flipped_bit_is_refused_unless_it_lies_outside_the_data():
    train("a.db", "--steps 3")
    whole, expected, generator = Path("a.db").read_bytes(), rows("a.db"), random.Random(1)
    outcomes = []
    for place in generator.sample([at for at, byte in enumerate(whole) if byte], 150):
        damaged = bytearray(whole)
        damaged[place] ^= 1 << generator.randrange(8)
        outcomes.append(verdict_on(damaged))
        assert outcomes[-1] == "refused" or (outcomes[-1] == "identical" and rows("b.db") == expected), place
    assert outcomes.count("refused") > 100


def test_a_damaged_index_cannot_hide_a_row():
    train("a.db")
    edit("a.db", "INSERT INTO results VALUES (0x1234, 0, zeroblob(16))")
    ((page,),) = query("a.db", "SELECT rootpage FROM sqlite_master WHERE name = 'results_by_step'")
    content = bytearray(Path("a.db").read_bytes())
    content[content.index(b"\x12\x34", (page - 1) * PAGE, page * PAGE)] ^= 1
    assert verdict_on(content) == "refused"


def test_vacuum_and_a_view_of_ones_own_do_no_harm():
    train("a.db")
    query("a.db", "VACUUM INTO 'b.db'")
    query("b.db", "CREATE VIEW early AS SELECT * FROM steps WHERE step < 3")
    diff("identical")


def test_an_endless_view_in_place_of_a_table_is_not_run():
    train("a.db")
    endless = "WITH RECURSIVE each(n) AS (SELECT 1 UNION ALL SELECT n FROM each) SELECT n text, n kind FROM each"
    query("a.db", "DROP TABLE remarks")
    query("a.db", f"CREATE VIEW remarks AS {endless}")
    assert "is damaged" in samebits("show", "a.db", status=2, timeout=60).stderr


@pytest.mark.parametrize("command", [["show", "a.db"], ["train", SMALL, "-o", "a.db", "--resume"]])
def test_a_journal_cannot_have_another_file_deleted(command):
    train("live.db", "--steps 5")
    with closing(sqlite3.connect("live.db", isolation_level=None)) as database:
        database.executescript("PRAGMA cache_size = 1; BEGIN; UPDATE traces SET sketches = 1;")
        shutil.copy("live.db", "a.db")
        journal = Path("live.db-journal").read_bytes()
    Path("notes").write_text("mine")
    name = bytes(Path("notes").resolve())
    Path("a.db-journal").write_bytes(journal + bytes(4) + name + struct.pack(">II", len(name), sum(name)) + journal[:8])
    before = contents()
    assert "is not a journal that samebits wrote" in refusal(*command)
    assert contents() == before


def test_no_mixture_of_two_commits_passes_for_whole():
    """A copy that a commit overtakes has some pages from before it, and some from after."""
    train("a.db", "--steps 7")
    before = Path("a.db").read_bytes()
    train("a.db", "--resume")
    after = Path("a.db").read_bytes()
    old, new = ([content[at : at + PAGE] for at in range(0, len(after), PAGE)] for content in (before, after))
    changed = [page for page in range(len(new)) if old[page] != new[page]]
    assert len(changed) > 10
    for page in changed:
        mixtures = [old[:page] + new[page:], new[:page] + old[page:], [*new[:page], old[page], *new[page + 1 :]]]
        for content in {b"".join(pages) for pages in mixtures} - {before, after}:
            assert verdict_on(content) != "identical" or rows("b.db") == rows("a.db"), page


def test_copies_of_a_file_that_is_being_written_are_incomplete_or_refused():
    flags = ["--set", "train.steps=100", "--set", "train.eval_every=1", "--threads", "1"]  # a commit for each step
    lines, their_end = os.pipe()
    fcntl.fcntl(lines, fcntl.F_SETPIPE_SZ, PAGE)  # so the run cannot end before we have read on
    copies = set()
    with subprocess.Popen([SAMEBITS, "train", SMALL, "-o", "a.db", *flags], stderr=their_end), open(lines) as progress:
        os.close(their_end)
        while os.read(progress.fileno(), 8):
            with open("a.db", "rb", buffering=0) as file:
                copies.add(b"".join(iter(lambda: file.read(PAGE), b"")))
    copies = sorted(copies, key=len)
    outcomes = []
    for content in copies[:: len(copies) // 60 + 1]:
        outcomes.append(verdict_on(content))
        assert outcomes[-1] != "identical" or rows("b.db") == rows("a.db")
    assert "incomplete" in outcomes

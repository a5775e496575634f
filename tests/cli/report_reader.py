"""Reads the files of --html and --junit with the standard library, and records runs with chosen numbers."""

import json
import sys
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

from checksum import edit
from support import query, samebits

HOSTILE = (
    "</script></style></title><img src=x onerror=\"document.title='owned'\"><!--]]>&amp;%s%n'"
    "\x1b[2J\x1b]0;title\x07\r\n\x08\x7f\x9b\u202e\u2066\u2028\u200f\ufffe"
).encode() + b"\xff\xed\xa0\x80"


class Page(HTMLParser):
    """`root` is the document as an ElementTree element. Every tag must be closed, and in order."""

    def __init__(self, path="r.html"):
        super().__init__()
        self.source = Path(path).read_text(encoding="utf-8")
        self.builder, self.open_tags = ElementTree.TreeBuilder(), []
        self.feed(self.source)
        assert not self.open_tags
        self.root = self.builder.close()
        data = self.find("figures")
        self.figures = json.loads(data.text) if data is not None else None

    def handle_starttag(self, tag, attributes):
        self.builder.start(tag, dict(attributes))
        self.open_tags.append(tag)
        if tag == "meta":
            self.handle_endtag(tag)

    def handle_endtag(self, tag):
        assert self.open_tags.pop() == tag
        self.builder.end(tag)

    def handle_data(self, data):
        if self.open_tags:
            self.builder.data(data)

    def find(self, name):
        return self.root.find(f".//*[@id='{name}']")

    def text(self, name):
        return " ".join("".join(self.find(name).itertext()).split())

    def rows(self, name, where=".//"):
        """Of the section's tables: the key and the values, with None for one that a run lacks."""
        return [
            tuple(None if cell.get("class") == "none" else cell.text or "" for cell in row)
            for row in self.find(name).iterfind(f"{where}tbody/tr")
        ]

    def open_rows(self, name):
        return self.rows(name, "div/table/")

    def cells(self):
        """The heat map, by phase and layer and then by step."""
        chart = self.figures["heat_map"]
        return {(row["phase"], row["layer"]): dict(zip(chart["steps"], row["cells"])) for row in chart["rows"]}

    def root_row(self):
        (row,) = [row for row in self.figures["heat_map"]["rows"] if row.get("is_root")]
        return row["phase"], row["layer"]


def report(status, *arguments, runs=("a.db", "b.db")):
    """The page, whose first line must be the terminal's."""
    said = samebits("diff", *runs, "--html", "r.html", *arguments, status=status).stdout
    page = Page()
    headline = "".join(page.root.find(".//h1").itertext())
    assert headline.replace(":", "").split() == said.splitlines()[0].replace(":", "").split()
    return page


def junit(path="r.xml"):
    """The name of the one test, and the element that holds its result."""
    suites = ElementTree.parse(path).getroot()
    ((case,),) = suites
    (result,) = case
    for element in (suites, suites[0]):
        counts = [int(element.get(name)) for name in ("tests", "failures", "errors")]
        assert counts == [1, result.tag == "failure", result.tag == "error"]
    return case.get("name"), result


SENDER = """
import json, struct, sys
from fake_recorder import Sender

plan = json.load(open(sys.argv[1]))
senders = [Sender(pid=100 + rank, rank=rank, ranks=plan["ranks"]) for rank in range(plan["ranks"])]
for step in plan["steps"]:
    for sender in senders:
        ops = [op for op in step["ops"] if op.get("rank", sender.rank) == sender.rank]
        rows = [["forward", op["op"], op["place"], "a.py:1", "", "", f"t{n}", "float32[8]"] for n, op in enumerate(ops)]
        data = b"".join(struct.pack("Qq9d", op["hash"], op.get("nans", 0), op["sum"], *[0] * 7, 1) for op in ops)
        (bits,) = struct.unpack("q", struct.pack("d", step["loss"]))
        record = {"hashes": [step["state"]] * 8, "loss": bits, "lr": 0, "samples": 4, "settings": step["settings"]}
        head = {"rank": sender.rank, "ranks": sender.ranks, "step": sender.step, "sketched": True}
        sender.send(data, kind="stretch", ops=rows, record=record, **head)
        sender.step += 1
for sender in senders:
    sender.end()
"""


def record(path, losses, ops=lambda step: [], first=0, ranks=1):
    """A PyTorch run that starts after `first` steps. An op's tensor has the norm 1, and one sum in its sketch."""
    steps = [
        {"loss": loss, "ops": ops(step), "state": step + 2, "settings": f"~start={step + 1:x}" * (step == first)}
        for step, loss in enumerate(losses, first)
    ]
    Path("plan.json").write_text(json.dumps({"steps": steps, "ranks": ranks}))
    command = [sys.executable, "-c", SENDER, "plan.json"]
    samebits("record", "-o", path, "--", *command, env={"PYTHONPATH": str(Path(__file__).parent)})


def import_losses(name, losses):
    """Makes NAME.db from a log as Ultralytics writes it."""
    rows = [f"{epoch},{loss:.3f},0.5{epoch}" for epoch, loss in enumerate(losses, 1)]
    Path(name).mkdir()
    Path(name, "results.csv").write_text("\n".join(["epoch,train/box_loss,metrics/mAP50(B)", *rows, ""]))
    samebits("import", name, "-o", f"{name}.db")


def text_columns(path):
    tables = query(path, "SELECT name FROM sqlite_master WHERE type = 'table'")
    columns = [(table, *row[1:3]) for (table,) in tables for row in query(path, f"PRAGMA table_info({table})")]
    return [(table, column) for table, column, kind in columns if kind == "TEXT"]


def plant(path, table, column, where="1"):
    edit(path, f"UPDATE {table} SET {column} = {column} || CAST(? AS TEXT) WHERE {where}", HOSTILE)


# Spoiling these makes the file unreadable.
STRUCTURAL = {("stretches", "status"), ("run", "key"), ("run", "value"), ("ops", "phase"), ("kernels", "phase")}
KEYS_THAT_ARE_PARSED = ("status", "numerics", "planned_steps", "run_digest", "source")


def plant_everywhere(path):
    for table, column in set(text_columns(path)) - STRUCTURAL:
        plant(path, table, column)
    plant(path, "run", "value", f"key NOT IN {KEYS_THAT_ARE_PARSED}")

"""Each limit of docs/limits.md is named by its refusal, which is cheap. `pytest -s` prints what each costs."""

import gzip
import json
import os
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import logs
import pytest
from checksum import edited
from logs import curve, imported, write
from photo_sets import on_folder, photos, write_files
from support import SAMEBITS, SMALL, as_flags, random_dataset, train, write_idx

MIB, GIB = 1 << 20, 1 << 30
IS_SANITIZED = b"__asan_init" in Path(SAMEBITS).read_bytes()

# A child's peak starts at its parent's size, so a small Python stands between. Its limits only spare the machine.
METER = """
import os, resource, sys
child = os.fork()
if child == 0:
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
    if sys.argv[1] == "capped":
        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
    os.execv(sys.argv[2], sys.argv[2:])
_, status, usage = os.wait4(child, 0)
print(os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)
"""


def cheaply(*arguments, status=2, stdin=None):
    """What the command says on stderr, within a second of CPU time and 100 MB."""
    command = [sys.executable, "-ISc", METER, "free" if IS_SANITIZED else "capped", SAMEBITS, *map(str, arguments)]
    done = subprocess.run(command, stdin=stdin, capture_output=True, text=True, timeout=120, check=True)
    exit_status, seconds, peak = map(float, done.stdout.split()[-3:])
    print(f"\n{seconds:.2f} s {peak / 1e6:3.0f} MB  {done.stderr[:150].strip()}")
    assert exit_status == status, done.stderr
    assert status == 0 or len(done.stderr.splitlines()) == 1
    assert IS_SANITIZED or (seconds < 1 and peak < 100e6)
    return done.stderr


def padded(path, start, size):
    """The rest is a hole, which takes no room on the disk."""
    os.truncate(write(path, start), size)
    return path


def cases(table):
    return pytest.mark.parametrize(
        ("make", "message"), [(make, text) for text, make in table], ids=[t for t, _ in table]
    )


def repeated(first, times, levels):
    items = [first, *(f"[{', '.join([f'*k{i}'] * times)}]" for i in range(levels))]
    return "".join(f"k{i}: &k{i} {item}\n" for i, item in enumerate(items))


def keys(count, name="k", value="1"):
    return ", ".join(f"{name}{i:04}: {value.format(i)}" for i in range(count))


YAML = [
    ("larger than the limit of 1 MiB", lambda: "#" * MIB),
    ("nested more than 64 levels", lambda: "a: " + "[" * 1000000),
    ("nested more than 64 levels", lambda: "a:\n" + "- " * 500000),
    ("nested more than 64 levels", lambda: repeated("x", 1, 70)),
    ("more than 100000 values", lambda: "a: [" + "1," * 500000),
    ("more than 100000 values", lambda: repeated("''", 9, 12)),
    ("more than 100000 values", lambda: f"a: &a {{{keys(1000)}}}\nb: [" + "{<<: *a}," * 1000),
    ("more than 100000 values", lambda: f"a: &a {{{keys(1000)}}}\nb: {{<<: [" + "*a," * 98 + "]}\nc: [*a, *a]"),
    ("more than 100000 values", lambda: "a: [" + f"{{{keys(1000)}}}," * 60),
    ("more than 100000 values", lambda: f"a: {{{keys(1000, value='&a{:04} 1')}}}\nb: [" + "*a0000," * 100000),
    ("more than 4 MiB of text", lambda: repeated("x" * 900000, 9, 4)),
    ("more than 1000 keys", lambda: f"a: {{{keys(1001)}}}"),
    ("more than 1000 anchors", lambda: "a: [" + "".join(f"&a{i} 1," for i in range(1001))),
    ("a key is longer than 1024 bytes", lambda: "? " + "k" * 1025 + "\n: 1"),
    ("more than 100 %TAG directives", lambda: "".join(f"%TAG !{i}! a\n" for i in range(70000)) + "---\na: 1"),
]


@cases(YAML)
def test_yaml(make, message):
    text = "MODEL: 1\n" + make()
    assert message in cheaply("train", write("c.yaml", text))
    assert message in cheaply("import", write("any.name", text))


def test_a_config_may_reach_the_limit_on_size():
    text = SMALL.read_text()
    train("a.db", "--steps 1", config=write("c.yaml", text + "#" * (MIB - len(text))))


@cases(
    [
        ("from 1 to 4096 layers", lambda: "model.layers=[" + "relu," * 4097 + "]"),
        ("a key is longer than 1024 bytes", lambda: "a." * 60000 + "a=1"),
        ("data.path: is longer than 4095 bytes", lambda: "data.path=" + "/home/" * 20000),
        ("model.layers.9.linear: ", lambda: "model.layers.9.linear=16777216"),
    ]
)
def test_config(make, message):
    assert message in cheaply("train", SMALL, "--set", make())


def test_huge_files_are_refused_unread():
    text = "MODEL: 1\n" * 100
    assert "c.yaml is larger than the limit of 1 MiB" in cheaply("train", padded("c.yaml", text, GIB))
    assert "c.yaml is larger than the limit of 1 MiB" in cheaply("import", "c.yaml")
    assert "c.yaml is larger than the limit of 1 MiB" in cheaply("import", write("d.yaml", "_BASE_: c.yaml"))
    assert "log.txt is larger than the limit of 1 GiB" in cheaply("import", padded("log.txt", text, GIB + 1))


def test_huge_files_beside_a_log_cost_at_most_a_warning():
    write("out/log.txt", logs.d2_launch([19]))
    padded("out/predictions.csv", "a,b\n" * 200, 2 * GIB)
    padded("out/model.safetensors", "", 2 * GIB)
    (warning,) = cheaply("import", "out", "-o", "a.db", status=0).splitlines()
    assert "predictions.csv was left out: out/predictions.csv is larger than the limit of 1 GiB" in warning
    assert list(curve("loss")) == [19]


def test_a_chain_of_bases():
    for i in range(18):
        write(f"{i}.yaml", f"_BASE_: {i + 1}.yaml\n" * (i < 17) + f"MODEL: {i}\nK{i}: 1\n")
    assert imported("1.yaml")["config"] == {"MODEL": "1", **{f"K{i}": "1" for i in range(1, 18)}}
    for i in range(18):
        write(f"{i}.yaml", f"_BASE_: {i + 1}.yaml\n" * (i < 17) + "MODEL: 1\n" + repeated("x", 9, 5))
    assert "0.yaml: _BASE_: it builds on more than 16 configs" in cheaply("import", "0.yaml")


@cases(
    [
        ("nested more than 64 levels", lambda: '{"log_history": ' + "[" * 1000000),
        ("log:2: JSON is nested more than 64 levels", lambda: logs.d2_metrics([19]) + '{"a": ' * 100000),
        ("more than 10000000 values", lambda: '{"log_history": [' + "0," * 10000000),
        ("the header has more than 20000 columns", lambda: "step,loss" + ",a" * 400000),
        ("log:2: the row has more than 20000 cells", lambda: "step,loss\n0" + ",1" * 4000000),
        ("log:2: the name of a value has more than 1000", lambda: "step,loss" + "s" * 900000 + "\n0,1" * 200000),
        ("more than 4000 launches", lambda: "epoch,train/loss\n" + "1,1\n" * 1000000),
    ]
)
def test_logs(make, message):
    assert message in cheaply("import", write("log", make()))


@cases(
    [
        ("", lambda: "MODEL: " + "/home/" * 100000),
        ("", lambda: "MODEL:\n" + f"- '[{repeated('x', 9, 5).replace(chr(10), ',')}]'\n" * 2000),
        (
            "",
            lambda: "MODEL: " + f"{{{'k' * 1000}: " * 50 + f"{{a: &a {{{keys(900)}}}, {keys(40, 'b', '*a')}" + "}" * 51,
        ),
        (
            "only the first 2000 settings",
            lambda: f"MODEL: &a {{{keys(900)}}}\n" + keys(90, "b", "*a").replace(", ", "\n"),
        ),
    ]
)
def test_options_within_the_limits_do_not_grow_beyond_them(make, message):
    warnings = cheaply("import", write("c.yaml", make()), status=0)
    assert message in warnings
    assert len(warnings.splitlines()) == bool(message)


def test_pipes_are_read_and_endless_ones_are_not():
    for command in ("train", "import"):
        assert "/dev/zero " in cheaply(command, "/dev/zero")
        with subprocess.Popen(["yes", "a: 1"], stdout=subprocess.PIPE) as endless:
            assert "/dev/stdin is larger than the limit" in cheaply(command, "/dev/stdin", stdin=endless.stdout)
    write("log", logs.d2_launch([19]))
    os.mkfifo("pipe")
    assert "pipe is a pipe that no program writes to" in cheaply("train", "pipe")
    # This writer has the pipe open from the start, and is slower than one that is merely waited for.
    pipe = os.open("pipe", os.O_RDWR)
    with subprocess.Popen(["sh", "-c", "sleep 0.7; cat log"], stdout=pipe):
        os.close(pipe)
        assert imported("pipe")["steps"] == 20


def idx_header(*shape):
    return struct.pack(f">HBB{len(shape)}I", 0, 8, len(shape), *shape)


ZEROS = gzip.compress(bytes(MIB))


@cases(
    [
        ("larger than the limit of 64 GiB", lambda path: padded(path, idx_header(65, 1 << 15, 1 << 15), 66 * GIB)),
        (
            "larger than the limit of 64 GiB",
            lambda path: padded(path, gzip.compress(idx_header(*[4097] * 3)) + ZEROS * 4, GIB),
        ),
        ("the limit is 65500 a side", lambda path: padded(path, idx_header(1, 1, 65501), MIB)),
        ("and 268435456 in all", lambda path: padded(path, idx_header(1, 16384, 16385), GIB)),
        ("is cut short", lambda path: write(path, gzip.compress(idx_header(1000, 1000, 1000) + os.urandom(MIB)))),
        ("is longer than the shape", lambda path: write(path, gzip.compress(idx_header(1, 1, 1)) + ZEROS * 1000)),
        ("must be a file", os.mkfifo),
        ("must be a file", lambda path: os.symlink("/dev/zero", path)),
    ]
)
def test_idx(make, message):
    data = write_idx("data", random_dataset())
    os.remove("data/train-images-idx3-ubyte")
    make("data/train-images-idx3-ubyte")
    assert message in cheaply("train", SMALL, "--set", data)


def test_a_large_gzipped_file_is_read_in_growing_pieces():
    data = write_idx("data", {})
    for split, count in (("train", 65), ("t10k", 1)):
        write(f"data/{split}-labels-idx1-ubyte", idx_header(count) + bytes(count))
        images = gzip.compress(idx_header(count, 1024, 1024)) + ZEROS * (count - 1) + gzip.compress(b"\xff" * MIB)
        write(f"data/{split}-images-idx3-ubyte", images)
    last_is_white = ["data.shuffle=false", "train={steps: 65, batch_size: 1, optimizer: {lr: 0}}"]
    model = "model.layers=[{max_pool: {kernel: 1, stride: 1024}}, flatten, {linear: 2}]"
    train("a.db", data, model, *last_is_white)
    losses = [loss for (loss,) in logs.query("a.db", "SELECT loss FROM steps ORDER BY step")]
    assert len(set(losses[:64])) == 1
    assert losses[64] != losses[0]


@cases(
    [
        ("a.json is larger than the limit of 8 GiB", lambda: padded("a.json", '{"images": [', 8 * GIB + 1)),
        ("does not begin with '{'", lambda: padded("a.json", '[{"image_id": 1}', 8 * GIB)),
        ("a.json:2: JSON is nested more than 64 levels", lambda: write("a.json", '{\n"info": ' + "[" * 1000000)),
        ("more than 4000000 values", lambda: write("a.json", '{"images": [{"a": [' + "{}," * 2000000)),
        ("larger than the limit of 32 MiB", lambda: padded("a.json", '{"images": [{"a": "', 33 * MIB)),
        ("is not JSON", lambda: os.symlink("/dev/zero", "a.json")),
    ]
)
def test_coco(make, message):
    make()
    assert message in cheaply("train", SMALL, "--set", "data={format: coco, path: ., train_annotations: a.json}")


def png_start(rows, columns):
    header = b"IHDR" + struct.pack(">IIBBBBB", columns, rows, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n\0\0\0\x0d" + header + struct.pack(">I", zlib.crc32(header)) + b"\x7f\0\0\0IDAT"


def jpeg(rows, columns, scans=1):
    """Grey and progressive, with no data in its scans."""

    def segment(marker, body):
        return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body

    frame = segment(0xC2, struct.pack(">BHHBBBB", 8, rows, columns, 1, 1, 0x11, 0))
    tables = segment(0xDB, b"\0" + b"\1" * 64) + segment(0xC4, b"\0\1" + bytes(16))
    return b"\xff\xd8" + frame + tables + segment(0xDA, b"\1\1\0\0\0\0") * scans + b"\xff\xd9"


@cases(
    [
        ("larger than the limit of 1 GiB", lambda path: padded(path, png_start(9, 9), GIB + 1)),
        ("has 20000 x 20000 pixels; the limit is", lambda path: padded(path, png_start(20000, 20000), GIB)),
        ("has 65501 x 1 pixels; the limit is", lambda path: write(path, png_start(1, 65501))),
        ("has 16385 x 16384 pixels; the limit is", lambda path: padded(path, jpeg(16384, 16385), GIB)),
        ("the file's format is TIFF", lambda path: padded(path, "II*", GIB)),
        ("the PNG is truncated", lambda path: write(path, png_start(16384, 16384))),
        ("the JPEG is damaged", lambda path: write(path, jpeg(16384, 16384))),
        ("more than 500 scans", lambda path: write(path, jpeg(16384, 16384, 501))),
    ]
)
def test_photos(make, message):
    write_files("photos", photos())
    make("photos/val/ant/0.png")
    line = cheaply("train", SMALL, *as_flags(on_folder("photos")))
    assert "photos/val/ant/0.png" in line
    assert message in line


def header(text):
    return struct.pack("<Q", len(text)) + text.encode()


EMPTY = {"a": {"dtype": "F32", "shape": [1 << 62, 4, 0], "data_offsets": [0, 0]}}


@cases(
    [
        ("larger than the limit of 16 GiB", lambda: padded("w", header("{}"), 16 * GIB + 1)),
        ("a header larger than the limit of 16 MiB", lambda: padded("w", struct.pack("<Q", 16 * MIB + 1), 16 * GIB)),
        ("one of torch.save", lambda: padded("w", "PK\3\4 and so on", 16 * GIB)),
        ("nested more than 64 levels", lambda: padded("w", header('{"a":' * 100000), 16 * GIB)),
        ("more than 1000000 values", lambda: write("w", header('{"a":[' + "{}," * 5000000))),
        ("its entry for a makes no sense", lambda: write("w", header(json.dumps(EMPTY)))),
        ("is not a regular file", lambda: os.mkfifo("w")),
        ("is not a regular file", lambda: os.symlink("/dev/zero", "w")),
    ]
)
def test_weights(make, message):
    make()
    assert message in cheaply("train", SMALL, "--set", "model.weights=w")


@pytest.mark.parametrize(("ops", "text"), [(1000, "x"), (1, "x" * 100_000)], ids=["many ops", "long text"])
def test_a_step_whose_rows_repeat_one_large_program(ops, text):
    train("a.db", "--steps 1")
    train("b.db", "--steps 1", "seed=6")
    with edited("b.db") as file:
        file.execute("INSERT INTO lists VALUES (1, ?), (2, x'')", [struct.pack("<I", 1) * ops])
        file.executemany("INSERT INTO ops VALUES (1, ?, 'forward', ?, '', '', '')", [(i, text) for i in range(ops)])
        file.executemany("INSERT INTO traces VALUES (0, 3, 9, ?, 1, 1, 2, x'', NULL)", [[i] for i in range(2000)])
    assert "unpack to more than the limit" in cheaply("diff", "a.db", "b.db")

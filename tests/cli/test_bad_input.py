"""Wrong configs, flags and data get one clear line and exit 2, before any file is made."""

import gzip
import hashlib
from pathlib import Path

import numpy as np
import pytest
from support import SMALL, as_flags, idx_bytes, random_dataset, refusal, show, train, write_idx

CONFIG = """\
seed: 5
data: {format: shapes, samples: 40, test_samples: 10, size: 8}
model:
  layers:
    - conv: {channels: 4, kernel: 3}
    - flatten
    - linear: 10
train:
  steps: 2
  batch_size: 8
  optimizer: {type: sgd, lr: 0.05}
"""


def refused_training(config, *changes):
    line = refusal("train", config, *as_flags(changes))
    assert not list(Path().glob("run.*"))
    return line


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("batch_size", "batchsize", "c.yaml:10: train.batchsize: unknown key; did you mean 'batch_size'?"),
        ("lr:", "learning_rate:", "c.yaml:11: train.optimizer.learning_rate: unknown key; did you mean 'lr'?"),
        (
            "channels",
            "out_channels",
            "c.yaml:5: model.layers.0.conv.out_channels: unknown key; did you mean 'channels'",
        ),
        ("seed", "sede", "c.yaml:1: sede: unknown key; did you mean 'seed'?"),
        ("flatten", "flaten", "c.yaml:6: model.layers.1: 'flaten' is not known; did you mean 'flatten'?"),
        ("sgd", "adm", "c.yaml:11: train.optimizer.type: 'adm' is not known; did you mean 'adam'?"),
        ("steps: 2", "steps: many", "c.yaml:9: train.steps: expected a whole number, found 'many'"),
        ("steps: 2", "steps: 2.5", "c.yaml:9: train.steps: expected a whole number"),
        ("steps: 2", "steps: [2]", "c.yaml:9: train.steps: expected a whole number, found a list"),
        ("steps: 2", "steps: 0", "c.yaml:9: train.steps: must be at least 1, not 0"),
        ("steps: 2", "steps: 1,200", "c.yaml:9: train.steps: expected a whole number, found '1,200'; write"),
        ("steps: 2", "steps: 10.000", "c.yaml:9: train.steps: found '10.000'; write a whole number with no point"),
        (
            "steps: 2",
            "steps: 10\xa0000",
            "c.yaml:9: train.steps: expected a whole number, found '10\xa0000'; it has a no-",
        ),
        (
            "seed: 5",
            "seed:\xa05",
            "c.yaml:2: not valid YAML: mapping values are not allowed in this context; the text has no-",
        ),
        (
            "  batch_size",
            "\xa0\xa0batch_size",
            "c.yaml:10: '\xa0\xa0batch_size' is no key; the text has no-break spaces",
        ),
        ("seed: 5", "```yaml\nseed: 5", "remove the lines with ```"),
        ("size: 8}", 'size: 8, path: "C:\\Users"}', "put text with a backslash in single quotes"),
        ("  steps: 2\n", "", "c.yaml:8: train.steps: this key is required"),
        ("0.05", "0,05", "c.yaml:11: train.optimizer.lr: found '0,05'; write decimals with a point"),
        ("0.05", ".nan", "train.optimizer.lr: expected a number"),
        ("0.05", "0.05, nesterov: true", "c.yaml:11: train.optimizer.nesterov: needs a momentum"),
        ("sgd", "adam, momentum: 0.9", "c.yaml:11: train.optimizer.momentum: adam has no such setting"),
        ("lr: 0.05", "lr:0.05", "c.yaml:11: "),
        ("kernel: 3", "kernel: 9", "c.yaml:5: model.layers.0.conv: a kernel of 9x9 does not fit the 8x8 image"),
        ("kernel: 3", "kernel: 3, groups: 2", "c.yaml:5: model.layers.0.conv: groups (2) must divide"),
        ("    - flatten\n", "", "c.yaml:6: model.layers.1.linear: needs a vector"),
        ("- linear: 10", "- max_pool: 2", "c.yaml:7: model.layers.2.max_pool: needs an image"),
        (
            "linear: 10",
            "linear: 9",
            "c.yaml:7: model.layers.2.linear: the model ends with 9 scores, but the data has 10",
        ),
        ("- flatten", "- add: input", "c.yaml:6: model.layers.1.add: cannot add 'conv1', which gives [6,6,4]"),
        ("- flatten", "- add: conv", "c.yaml:6: model.layers.1.add.from: no earlier layer is called 'conv'; did you"),
        ("- flatten", "- flatten: {input: input}", "c.yaml:5: model.layers.0.conv: no layer reads 'conv1'"),
        ("- flatten", "- flatten: {name: conv1}", "c.yaml:6: model.layers.1.flatten: the name 'conv1' is taken"),
        ("- flatten", "- flatten: {name: a/b}", "may have only letters"),
        ("    - flatten\n    - linear: 10\n", "", "c.yaml:5: model.layers.0.conv: the model must end with a score"),
        ("size: 8}", "size: 8, mean: [1, 2]}", "c.yaml:2: data.mean: has 2 numbers, but the images have 1 channel"),
        ("batch_size: 8", "shards: 65", "c.yaml:10: train.shards: a batch of 64 samples cannot be cut into 65"),
        ("seed: 5", "seed: 5\nseed: 6", "c.yaml:2: seed: duplicate key; it is also on line 1"),
        ("  steps", "\tsteps", "indent with spaces, not tabs"),
        ("seed: 5", "seed: *five", "c.yaml:1: the alias *five has no anchor"),
        ("seed: 5", "seed: !!python/object/apply:eval [5]", "c.yaml:1: YAML tags are not supported"),
        ("seed: 5", "seed: " + "[" * 100000, "nested more than"),
        ("seed: 5", "seed: 5\n---", "a second YAML document"),
        (CONFIG, "", "c.yaml:1: data: this key is required"),
        (CONFIG, "just words", "c.yaml:1: expected keys and values"),
    ],
    ids=lambda text: text[:24],
)
def test_a_wrong_config_gets_file_line_and_key(old, new, message):
    Path("c.yaml").write_text(CONFIG.replace(old, new))
    assert message in refused_training("c.yaml")


@pytest.mark.parametrize(
    ("text", "encoding", "message"),
    [
        (CONFIG.replace("  steps", "\tsteps"), "utf-16", "c.yaml:9: not valid YAML"),
        (CONFIG.replace("  steps", "\tsteps"), "utf-16", "indent with spaces, not tabs"),
        (CONFIG, "utf-32", "c.yaml is in UTF-32; save it as UTF-8"),
        (CONFIG, "utf-16-le", "c.yaml:1: not UTF-8 text"),
        (CONFIG + "# café\n", "cp1252", "c.yaml:12: not UTF-8 text"),
    ],
    ids=lambda text: text[:24],
)
def test_a_config_in_another_encoding_gets_line_and_cause(text, encoding, message):
    Path("c.yaml").write_bytes(text.encode(encoding))
    assert message in refused_training("c.yaml")


def test_aliases_cannot_blow_up():
    levels = [f"k{i}: &k{i} [{', '.join([f'*k{i - 1}' if i else 'x'] * 9)}]" for i in range(12)]
    Path("c.yaml").write_text("\n".join(levels))
    assert "counting what aliases repeat" in refused_training("c.yaml")


@pytest.mark.parametrize(
    "content",
    [
        CONFIG.encode("utf-8-sig"),
        CONFIG.encode("utf-16"),
        CONFIG.replace("\n", "\r\n").encode(),
        CONFIG.replace("0.05", "5e-2").replace("40", "4_0").replace("steps: 2", "steps: '2'").encode(),
        CONFIG.replace("size: 8}", "size: &n 8, shuffle: Yes}").replace("batch_size: 8", "batch_size: *n").encode(),
        CONFIG.replace("type: sgd,", "<<: {type: sgd, lr: 9},").encode(),
        f"---\n{CONFIG}...\n".encode(),
        ("\ufeff# é\n" + CONFIG).replace("\n", "\r\n").encode("utf-16-be"),
        CONFIG.replace("steps: 2", "steps:\t2\t# two").replace(", lr", ",\tlr").encode(),
        CONFIG.replace("seed: 5", "seed: &n 5").replace("size: 8}", "size: &n 8}").replace(": 8\n", ": *n\n").encode(),
    ],
    ids=["bom", "utf-16", "crlf", "numbers", "alias", "merge", "markers", "utf-16-be", "tabs", "anchor again"],
)
def test_other_spellings_give_the_same_run(content):
    Path("clean.yaml").write_text(CONFIG)
    Path("other.yaml").write_bytes(content)
    train("a.db", config="clean.yaml")
    train("b.db", config="other.yaml")
    a, b = show("a.db"), show("b.db")
    assert (a["config"], a["config_sha256"], a["run_digest"]) == (b["config"], b["config_sha256"], b["run_digest"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("train.step=3", "--set train.step=3: train.step: unknown key; did you mean 'steps'?"),
        ("trian.steps=3", "--set trian.steps=3: trian: unknown key; did you mean 'train'?"),
        ("train.learning_rate=1", "did you mean 'train.optimizer.lr'?"),
        ("batch_size=8", "did you mean 'train.batch_size'?"),
        ("train.schedule.type=cosine", "small.yaml:20: train.schedule.step_size: cosine has no such setting"),
        ("--detail ops:50:60", "there is no step 50"),
        ("-o .", "is a folder"),
        ("train.step=null", "unknown key; did you mean 'steps'?"),
        ("train.steps=x", "--set train.steps=x: train.steps: expected a whole number"),
        ("train.steps", "expected KEY=VALUE"),
        ("train.optimizer.lr=", "has no value"),
        ("train..steps=1", "is not a key"),
        ("seed.x=1", "is the single value '5'"),
        ("model.layers.10.linear=3", "is a list of 10 items"),
        ("model.layers.0.linear=3", "this item is a 'conv'"),
        ("model.layers[0].conv.kernel=99", "--set model.layers[0].conv.kernel=99: model.layers.0.conv: a kernel of"),
        ("model.layers.8=batch_norm --set data.samples=97", "set data.drop_last"),
        ("--thread 2", "did you mean '--threads'?"),
        ("--threads 0", "--threads takes a whole number from 1"),
        ("--threads", "--threads needs a value"),
        ("--isa sse", "--isa: 'sse' is not known"),
        ("--mode exakt", "did you mean 'exact'?"),
        ("--device gpu", "--device takes cpu, cuda or cuda:N, not 'gpu'"),
        ("--device cuda:-1", "--device takes cpu, cuda or cuda:N"),
        ("--kernels-from nowhere.db", "cannot open nowhere.db"),
        ("--steps -1", "--steps takes a whole number"),
        ("--detail ops:5:5", "is empty"),
        ("--dump 0:conv9", "no layer or weight is called 'conv9'"),
        ("--dump 12:conv1", "there is no step 12"),
        ("-o nowhere/run.db", "there is no folder nowhere"),
    ],
)
def test_a_wrong_override_or_flag_is_named(change, message):
    assert message in refused_training(SMALL, *change.split(" --set "))


def test_an_instruction_set_that_the_cpu_lacks_is_refused():
    train("a.db")
    present = show("a.db")["environment"]["cpu.instruction_sets"].split()
    assert "this CPU cannot run" in refused_training(SMALL, "--isa " + ("avx2" if "neon" in present else "neon"))


def test_a_missing_config_and_an_unknown_command_are_named():
    assert "cannot open none.yaml: No such file" in refusal("train", "none.yaml")
    assert "did you mean 'train'?" in refusal("trian")


def test_gzipped_or_not_the_data_is_the_same_and_its_digests_are_on_record():
    train("a.db", write_idx("plain dé #1", random_dataset()))
    train("b.db", write_idx("zipped", random_dataset(), zipped=True))
    a, b = show("a.db"), show("b.db")
    assert a["run_digest"] == b["run_digest"]
    for plain, zipped in zip(a["data"], b["data"]):
        assert plain["sha256"] == zipped["sha256"] == hashlib.sha256(Path(plain["path"]).read_bytes()).hexdigest()
        assert zipped["file_sha256"] == hashlib.sha256(Path(zipped["path"]).read_bytes()).hexdigest()


def test_a_path_in_a_config_is_relative_to_that_file():
    Path("projet d'été").mkdir()
    write_idx("projet d'été/mes données", random_dataset())
    config = Path("projet d'été/ç a.yaml")
    config.write_text(CONFIG.replace(CONFIG.splitlines()[1], "data: {path: mes données}"), "utf-16")
    train("à b.db", config=config)
    assert show("à b.db")["data"][0]["path"] == "projet d'été/mes données/train-images-idx3-ubyte"


IMAGES = idx_bytes(random_dataset()["train-images-idx3-ubyte"])
ZIPPED = gzip.compress(IMAGES)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "is missing"),
        (b"", "is cut short"),
        (IMAGES[:10], "is cut short"),
        (IMAGES[:-1], "is cut short"),
        (ZIPPED[: len(ZIPPED) // 2], "is cut short"),
        (ZIPPED[:-4], "is cut short"),
        (gzip.compress(IMAGES[:-1]), "is cut short"),
        (ZIPPED[:500] + bytes([ZIPPED[500] ^ 1]) + ZIPPED[501:], "is damaged"),
        (IMAGES + b"x", "is longer than"),
        (b"<html>404</html>", "is not an IDX file"),
        (IMAGES[:2] + b"\x0d" + IMAGES[3:], "only unsigned bytes"),
        (IMAGES[:4] + b"\x7f\xff\xff\xff" * 3, "is cut short"),
        (idx_bytes(np.zeros(100)), "has 1 dimension"),
        (idx_bytes(np.zeros((0, 12, 12))), "cannot be trained on"),
        (idx_bytes(np.zeros((99, 12, 12))), "has 99 images, but"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_data_file_is_named(content, message):
    data = write_idx("data", random_dataset())
    path = Path("data/train-images-idx3-ubyte")
    path.unlink()
    if content is not None:
        path.write_bytes(content)
    assert f"{path} " in refused_training(SMALL, data)
    assert message in refused_training(SMALL, data)

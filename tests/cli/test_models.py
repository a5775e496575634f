"""Model types, files of weights, frozen weights and optimizer groups."""

import hashlib
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, as_flags, diff, least_memory, query, read_safetensors, refusal, samebits, show, train
from weight_files import write_safetensors

RESNET, MOBILENET, RETINANET = (ROOT / f"fixtures/{name}.yaml" for name in ("resnet", "mobilenet", "retinanet"))
STILL = ["train.optimizer={lr: 0}", "model.frozen_batch_norm=true", "--steps 1"]


def resnet(path, *changes, **how):
    return train(path, *changes, config=RESNET, **how)


def refused(*changes):
    line = refusal("train", RESNET, "-o", "a.db", *as_flags(changes))
    assert not Path("a.db").exists()
    return line


def only_finding():
    (finding,) = diff("diverged")["findings"]
    return finding


@pytest.fixture
def trained():
    resnet("trained.db", "seed=1")
    return read_safetensors("trained.safetensors")


class TestConfig:
    @pytest.mark.parametrize(
        ("change", "words"),
        [
            ("model.type=resnet19", "did you mean 'resnet18'"),
            ("model.layers=[relu]", "--set model.layers=null"),
            ("model.dropout=0.5", "model.dropout: unknown key"),
            ("model.classes=3", "is 3, but the data has 10"),
            ("model.freeze=layer5", "'layer5' matches no weight; their names begin with conv1, bn1, layer1, layer2"),
            ("model.freeze=layer", "'layer' matches no weight"),
            ("model.freeze=*", "leaves no weight to train"),
            ("model.freeze=[{a: 1}]", "expected names or patterns"),
            ("train.optimizer.groups=[{match: conv1}]", "'conv1' matches no weight that learns"),
            ("train.optimizer.groups=[{match: fc}, {match: fc.bias}]", "groups.1.match: earlier groups take all"),
            ("train.optimizer.groups=[{match: []}]", "needs at least one pattern"),
            ("train.optimizer.groups=[{lr: 1}]", "groups.0.match: this key is required"),
            ("model.weights=nowhere", "model.weights: cannot open nowhere"),
            ("model.weights=.", "not a regular file"),
        ],
    )
    def test_a_mistake_is_named(self, change, words):
        assert words in refused(change)

    def test_the_classes_are_the_datas_unless_given(self, trained):
        resnet("a.db", "model.classes=12", "--steps 1")
        assert (len(trained["fc.bias"]), len(read_safetensors("a.safetensors")["fc.bias"])) == (10, 12)

    def test_a_run_file_holds_the_whole_config(self, trained):
        resnet("a.db", "model.weights=trained.safetensors", "train.optimizer.groups=[{match: '[lf]*[12]', lr: 0.1}]")
        samebits("check", "a.db")
        samebits("replay", "a.db", "--step", 0, "--op", "layer1.0.conv1")


@pytest.mark.parametrize("config", [RESNET, MOBILENET], ids=["resnet", "mobilenet"])
def test_recomputing_changes_no_bit_and_openblas_few(config):
    changes = ["--steps 1", "data.size=40", "train.optimizer={lr: 0.001}"]
    train("a.db", *changes, config=config)
    limit = least_memory("b.db", *changes, config=config)
    assert "recomputing" in train("b.db", *changes, f"--memory-limit {limit}", config=config).stderr
    diff("identical")
    train("c.db", *changes, "--mode vendor", config=config)
    exact, vendor = read_safetensors("a.safetensors"), read_safetensors("c.safetensors")
    assert all(np.allclose(exact[name], vendor[name], atol=1e-5) for name in exact)


@pytest.mark.parametrize("name", ["resnet18", "mobilenet-finetune"])
def test_the_examples_train(name):
    changes = ["data.format=shapes", "data.samples=20", "data.test_samples=2", "data.size=32", "train.batch_size=4"]
    narrow = "model.width=4" if name == "resnet18" else "model.width_multiplier=0.25"
    train("a.db", *changes, narrow, "--steps 2", config=ROOT / f"examples/{name}.yaml")


class TestFrozen:
    def test_frozen_weights_stay_and_statistics_move(self, trained):
        resnet("a.db", "model.weights=trained.safetensors", "model.freeze=[conv1, bn1, 'layer[12]', '*.conv2']")
        for name, after in read_safetensors("a.safetensors").items():
            is_frozen = name.startswith(("conv1", "bn1", "layer1", "layer2")) or ".conv2." in name
            assert np.array_equal(after, trained[name]) == (is_frozen and "running" not in name), name

    def test_nothing_is_computed_or_kept_for_them(self):
        resnet("a.db", "model.freeze=[conv1, bn1, 'layer?']", "train.optimizer.groups=null")
        assert query("a.db", "SELECT DISTINCT place FROM kernels WHERE phase = 'backward' ORDER BY 1") == [
            ("fc",),
            ("loss",),
        ]
        (checkpoint,) = Path("a.checkpoints").iterdir()
        kept = {name for name in read_safetensors(checkpoint) if name.startswith("optimizer/")}
        assert kept == {"optimizer/fc.weight.momentum", "optimizer/fc.bias.momentum"}

    def test_a_frozen_weight_that_reaches_no_loss_is_in_the_run_digest(self, trained):
        trained["bn1.weight"][0] = 0
        resnet("a.db", write_safetensors("a.weights", trained), *STILL)
        trained["conv1.weight"][0] += 1
        resnet("b.db", write_safetensors("b.weights", trained), *STILL)
        assert query("a.db", "SELECT loss FROM steps") == query("b.db", "SELECT loss FROM steps")
        assert show("a.db")["run_digest"] != show("b.db")["run_digest"]
        assert only_finding()["cause"] == "weights"

    def test_without_ops_they_are_blamed_for_the_backward_pass_and_not_for_the_loss(self):
        def causes():
            return [(each["cause"], each["phase"]) for each in diff("diverged")["findings"]]

        resnet("a.db", "--detail steps", "--steps 1", "model.width=16")
        resnet("b.db", "--steps 1", "model.width=16", "model.freeze=null")
        assert causes() == [("program", "backward")]
        resnet("b.db", "--steps 1", "model.width=16", "model.freeze=null", "--mode vendor", "--force")
        assert query("a.db", "SELECT loss FROM steps") != query("b.db", "SELECT loss FROM steps")
        assert causes() == [("kernel", "forward"), ("program", "backward")]


class TestWeights:
    def test_they_are_loaded_as_they_are(self, trained):
        counters = {"bn1.num_batches_tracked": np.int64(7)}
        resnet("a.db", write_safetensors("w", trained | counters), *STILL)
        assert Path("a.safetensors").read_bytes() == Path("trained.safetensors").read_bytes()

    def test_halves_are_widened_exactly(self, trained):
        trained["fc.weight"].flat[:4] = [6e-8, -3e-5, 65504, 6.2e-5]
        halves = {name: each.astype(np.float16) for name, each in trained.items()}
        brains = (trained["conv1.weight"].view(np.uint32) >> 16).astype(np.uint16)
        resnet("a.db", write_safetensors("w", halves | {"conv1.weight": brains}), *STILL)
        expected = halves | {"conv1.weight": (brains.astype(np.uint32) << 16).view(np.float32)}
        for name, found in read_safetensors("a.safetensors").items():
            np.testing.assert_array_equal(found, expected[name].astype(np.float32), err_msg=name)

    @pytest.mark.parametrize("keeps_head", [True, False])
    def test_another_head_starts_afresh(self, trained, keeps_head):
        body = {name: each for name, each in trained.items() if keeps_head or not name.startswith("fc.")}
        told = resnet("a.db", write_safetensors("w", body), "model.classes=11", *STILL).stderr
        assert ("fc has 11 outputs, and the file's 10" if keeps_head else "fc is not in the file") in told
        resnet("b.db", "model.classes=11", *STILL)
        fresh = read_safetensors("b.safetensors")
        for name, found in read_safetensors("a.safetensors").items():
            np.testing.assert_array_equal(found, (fresh if name.startswith("fc.") else trained)[name])

    def test_a_classifier_fills_a_detectors_backbone(self, trained):
        changes = ["model.width=3", "train.optimizer={lr: 0}", "--steps 1"]
        told = train("a.db", "model.weights=trained.safetensors", *changes, config=RETINANET).stderr
        assert "all but backbone.body.* starts afresh" in told
        train("b.db", *changes, config=RETINANET)
        expected = read_safetensors("b.safetensors")
        expected |= {f"backbone.body.{name}": each for name, each in trained.items() if not name.startswith("fc.")}
        np.testing.assert_equal(read_safetensors("a.safetensors"), expected)

    def test_a_mismatch_lists_its_tensors(self, trained):
        del trained["layer2.0.bn1.bias"], trained["fc.bias"]
        trained |= {"stray": np.float32([1]), "bn1.bias": np.zeros(4, np.float32), "bn1.weight": np.zeros(3, np.int64)}
        assert refused(write_safetensors("w", trained)).endswith(
            "w does not fit this model. 2 missing: layer2.0.bn1.bias, fc.bias. 1 extra: stray. "
            "2 misshapen: bn1.weight is I64 for F32, F16 or BF16, bn1.bias is [4] for [3]."
        )

    def test_long_lists_are_cut(self):
        train("other.db", config=MOBILENET)
        line = refused("model.weights=other.safetensors")
        assert "missing: conv1.weight, bn1.weight" in line
        assert f"{len(read_safetensors('other.safetensors'))} extra: classifier.0.bias" in line
        assert line.endswith(", ...")

    @pytest.mark.parametrize(
        ("damage", "words"),
        [
            (lambda content: content[:-1], "is cut short"),
            (lambda content: content[:100], "is not a safetensors file"),
            (lambda content: b"", "is not a safetensors file"),
            (lambda content: b"PK\3\4" + content, "torch.save"),
            (lambda content: content.replace(b"[3,3,7,7]", b"[3,3,7,9]"), "entry for conv1.weight makes no sense"),
            (lambda content: content[:-4] + np.float32("nan").tobytes(), "fc.bias holds a NaN"),
        ],
    )
    @pytest.mark.usefixtures("trained")
    def test_a_damaged_file_is_refused(self, damage, words):
        Path("w").write_bytes(damage(Path("trained.safetensors").read_bytes()))
        assert words in refused("model.weights=w")

    def test_force_spares_the_file(self, trained):
        assert "would overwrite" in refused(write_safetensors("a.safetensors", trained), "--force")

    def test_the_content_counts_and_not_the_path(self, trained):
        shutil.copy("trained.safetensors", "moved")
        resnet("a.db", "model.weights=trained.safetensors")
        resnet("b.db", "model.weights=trained.safetensors", "--steps 1")
        resnet("b.db", "model.weights=moved", "--resume")
        diff("identical")
        digest = hashlib.sha256(Path("moved").read_bytes()).hexdigest()
        assert query("a.db", "SELECT value FROM config WHERE key = 'model.weights_sha256'") == [(digest,)]

        trained["layer3.0.conv1.weight"] *= 1.01
        write_safetensors("trained.safetensors", trained)
        assert (
            "model.weights_sha256 is"
            in resnet("a.db", "model.weights=trained.safetensors", "--resume", status=2).stderr
        )
        assert "weights: the runs start from other weights" in samebits("check", "a.db", status=1).stdout
        assert "model.weights_sha256 is" in samebits("replay", "a.db", "--step", 1, status=2).stderr

    @pytest.mark.parametrize("detail", ["ops", "steps"])
    def test_diff_names_the_tensor(self, trained, detail):
        resnet("a.db", "model.weights=trained.safetensors", f"--detail {detail}")
        trained["layer3.0.conv1.weight"] *= 1.01
        resnet("b.db", write_safetensors("w", trained), f"--detail {detail}")
        finding = only_finding()
        assert (finding["cause"], finding["phase"], finding["where"]) == ("weights", "setup", "layer3.0.conv1.weight")

    @pytest.mark.usefixtures("trained")
    def test_diff_tells_weights_from_none_and_from_a_seed(self):
        resnet("a.db", "model.weights=trained.safetensors", "model.classes=11")
        resnet("b.db", "model.classes=11")
        assert only_finding()["cause"] == "weights"
        resnet("b.db", "model.weights=trained.safetensors", "model.classes=11", "seed=6", "--force")
        assert (only_finding()["cause"], only_finding()["where"]) == ("seed", "fc.weight")


@pytest.mark.parametrize("detail", ["ops", "steps"])
@pytest.mark.parametrize(
    ("config", "change", "cause", "key"),
    [
        (RESNET, "train.optimizer.groups.0.lr=0.02", "hyperparameter", "train.optimizer.groups.0.lr"),
        (RESNET, "train.optimizer.groups.0.match=fc", "hyperparameter", "train.optimizer.groups.0.match.0"),
        (RESNET, "train.optimizer.groups=null", "hyperparameter", "train.optimizer.groups.0.weight_decay"),
        (RESNET, "model.freeze=[conv1, bn1.bias]", "program", "model.freeze.1"),
        (RESNET, "model.freeze=[conv1, bn1.weight, fc.bias]", "program", "model.freeze.2"),
        (RESNET, "model.freeze=null", "program", "model.freeze.0"),
        (RESNET, "model.type=resnet34", "program", "model.type"),
        (RESNET, "model.width=4", "program", "model.width"),
        (MOBILENET, "model.dropout=0.5", "hyperparameter", "model.dropout"),
    ],
)
def test_diff_names_the_setting(config, change, cause, key, detail):
    train("a.db", f"--detail {detail}", "--steps 1", config=config)
    train("b.db", f"--detail {detail}", "--steps 1", change, config=config)
    finding = only_finding()
    assert finding["cause"] == cause
    assert key in [each["key"] for each in finding["evidence"]]

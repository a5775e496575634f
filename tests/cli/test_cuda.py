"""--device cuda, doctor, and verdicts on GPU runs, all on the stand-in and the doubles of tests/standin."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from checksum import edit
from support import (
    DEEP,
    ROOT,
    SAMEBITS,
    SMALL,
    diff,
    least_memory,
    query,
    read_safetensors,
    refusal,
    samebits,
    show,
    train,
)

BUILD = Path(SAMEBITS).parent
STANDIN = BUILD / "tests/standin"
# Small enough to be quick on the stand-in.
TINY = ["model.layers.4.conv.channels=8", "data.samples=40", "data.test_samples=6", "train.steps=3"]
MLP = "model.layers=[flatten, {linear: 12}, relu, {linear: 10}]"


def needs(module):
    return pytest.mark.skipif(
        not (STANDIN / f"samebits-{module}.so").exists(), reason=f"the build has no {module} module"
    )


pytestmark = needs("cuda")
needs_vendors = pytest.mark.skipif(
    not all((STANDIN / f"samebits-{name}.so").exists() for name in ("cublas", "cudnn")),
    reason="the build lacks cuBLAS or cuDNN",
)


def machine(modules=STANDIN, **settings):
    shape = {f"STANDIN_{name.upper()}": str(value) for name, value in settings.items()}
    return {"SAMEBITS_MODULES": str(modules), "LD_LIBRARY_PATH": str(STANDIN), **shape}


def only(*modules):
    folder = Path("modules").resolve()
    folder.mkdir()
    for module in modules:
        shutil.copy(STANDIN / f"samebits-{module}.so", folder)
    return folder


T4 = machine(capability=75, multiprocessors=40)
RTX = machine(capability=86, multiprocessors=68)


def on_gpu(path, *changes, env=RTX, **how):
    return train(path, "--device cuda", *TINY, *changes, env=env, **how)


def refused(*changes, env):
    done = on_gpu("a.db", *changes, env=env, status=2)
    assert not Path("a.db").exists()
    (line,) = done.stderr.splitlines()
    return line


def root():
    finding = diff("diverged")["findings"][0]
    return finding, {item["key"]: (item["a"], item["b"]) for item in finding["evidence"]}


def chosen(path):
    return [kernel for kernel in show(path)["kernels"] if kernel["problem"]]


def prose(done):
    return " ".join(done.stdout.split())


def test_a_gpu_run_is_the_cpu_run_down_to_every_sketch_and_dump():
    config = ROOT / "fixtures/residual.yaml"
    train("a.db", "--steps 3", "--dump 2:stem", config=config)
    train("b.db", "--steps 3", "--dump 2:stem", "--device cuda:1", config=config, env=machine(gpus=2, order=2))
    assert diff("identical")["notes"] == []
    for table in ("step_records", "traces", "metrics"):
        assert query("a.db", f"SELECT * FROM {table}") == query("b.db", f"SELECT * FROM {table}")
    assert Path("a.safetensors").read_bytes() == Path("b.safetensors").read_bytes()
    a, b = (read_safetensors(f"{run}.step2.stem.backward.shard1.safetensors") for run in "ab")
    assert a.keys() == b.keys()
    assert all(np.array_equal(a[name], b[name]) for name in a)
    assert {kernel["kernel"] for kernel in show("b.db")["kernels"]} == {"exact cuda"}
    assert show("b.db")["environment"]["device"] == "cuda:1"


@pytest.mark.parametrize("mode", ["exact", pytest.param("fast", marks=needs_vendors)])
def test_a_step_allocates_nothing_and_has_one_small_copy_back(mode):
    def counts(steps):
        changes = [
            f"--mode {mode}",
            f"train.steps={steps}",
            "train.shards=2",
            "train.clip_norm=1",
            "train.eval_every=0",
        ]
        on_gpu(f"{steps}.db", *changes, env=machine(report="counts.json"))
        return json.loads(Path("counts.json").read_text())

    short, long = counts(3), counts(6)
    assert long["allocations"] == short["allocations"]
    assert long["copies_back"] - short["copies_back"] == 3
    assert long["waits"] - short["waits"] == 3
    assert long["bytes_back"] - short["bytes_back"] < 3 * 10_000


@pytest.mark.parametrize("detail", ["steps", "ops"])
@pytest.mark.parametrize("lr", ["1e20", "3e38"])
def test_a_run_that_blows_up_ends_as_it_does_on_the_cpu(detail, lr):
    changes = [f"train.optimizer={{lr: {lr}, weight_decay: 2}}", f"--detail {detail}"]
    on_cpu = train("a.db", *TINY, *changes, status=2).stderr.splitlines()[-1]
    assert "The first op to make a NaN" in on_cpu
    assert on_gpu("b.db", *changes, status=2).stderr.splitlines()[-1] == on_cpu
    for table in ("step_records", "traces"):
        assert query("a.db", f"SELECT * FROM {table}") == query("b.db", f"SELECT * FROM {table}")


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"gpus": 0}, ["finds no GPU", "--device cpu"]),
        ({"driver": 11040, "release": 470}, ["too old", "470.00", "up to 11.4", "Update the driver to 5"]),
        ({"capability": 37, "driver": 11040}, ["3.7", "only recording and the CPU engine apply"]),
        ({"capability": 70, "load_error": 209}, ["no kernel image", "capability 7.0", "-DSAMEBITS_CUDA_FAMILIES=70"]),
        ({"capability": 130, "load_error": 222}, ["must compile PTX", "Update the driver", "FAMILIES=130"]),
        ({"memory_mb": 0}, ["out of GPU memory", "MB are needed", "of its 0.0 MB free"]),
        ({"flushes_denormals": 1}, ["failed the known-answer test", "'denormals'", "--device cpu"]),
    ],
    ids=["no gpu", "old driver", "k80", "no kernel image", "new ptx", "out of memory", "wrong bits"],
)
def test_an_obstacle_is_named_with_its_numbers_and_remedy(settings, words):
    line = refused(env=machine(**settings))
    assert [word for word in words if word not in line] == [], line


@pytest.mark.slow
def test_the_remedy_for_a_shortage_goes_by_what_takes_the_memory():
    line = refused("data.samples=400", "train.batch_size=400", "data.size=28", env=machine(memory_mb=20))
    assert "More train.shards" in line
    on_gpu(
        "a.db",
        "data.samples=400",
        "train.batch_size=400",
        "data.size=28",
        "train.shards=8",
        "--steps 1",
        env=machine(memory_mb=20),
    )
    assert "exact unavailable: out of GPU memory" in prose(samebits("doctor", env=machine(memory_mb=0)))


def test_a_gpu_that_is_too_small_recomputes_and_trains_and_replays_as_the_cpu_does():
    changes, small = ["--steps 1", "train.batch_size=8", "train.shards=1"], machine(memory_mb=2)
    train("a.db", *changes, config=DEEP)
    train("b.db", *changes, "--device cuda", config=DEEP, env=small)
    for table in ("step_records", "traces", "metrics"):
        assert query("a.db", f"SELECT * FROM {table}") == query("b.db", f"SELECT * FROM {table}")
    replay = ["replay", "a.db", "--step", 0, "--op", "conv2", "--device", "cuda", "-o"]
    samebits(*replay, "roomy", env=RTX)
    samebits(*replay, "small", env=small)
    saved = [{path.name: path.read_bytes() for path in Path(folder).iterdir()} for folder in ("roomy", "small")]
    assert {"a.step0.conv2.forward.safetensors", "a.step0.conv2.backward.safetensors"} <= saved[1].keys()
    assert saved[1].items() <= saved[0].items()  # trials on the GPU need room beside the training


def test_a_gpu_that_nothing_can_be_fitted_to_is_refused_with_the_need_and_remedies():
    line = refused("model.layers=[flatten, {linear: 4000}, {linear: 10}]", env=machine(memory_mb=5))
    words = ["out of GPU memory", "MB are free", "the run needs", "nvidia-smi", "--device cpu", "a smaller model"]
    assert [word for word in words if word not in line] == [], line


@needs_vendors
def test_a_recomputed_op_runs_the_vendors_kernel_that_it_first_ran():
    changes = ["--mode vendor", "--device cuda", "--steps 1", "train.batch_size=4", "data.test_samples=1"]
    train("a.db", *changes, config=DEEP, env=RTX)
    least = least_memory("b.db", *changes, config=DEEP, env=RTX)
    train("b.db", *changes, f"--memory-limit {least}", config=DEEP, env=RTX)
    assert chosen("a.db") == chosen("b.db")
    assert query("a.db", "SELECT * FROM traces") == query("b.db", "SELECT * FROM traces")


def test_a_gpu_that_is_not_there_is_named():
    assert "there is no cuda:2; the last GPU is cuda:1" in refused("--device cuda:2", env=machine(gpus=2))


def test_without_the_module_the_cpu_still_trains():
    bare = machine(only())
    assert "where nvcc is on the PATH" in refused(env=bare)
    train("a.db", *TINY, env=bare)


@needs("cublas")
def test_without_cudnn_only_convolutions_in_a_vendor_mode_are_refused():
    env = machine(only("cuda", "cublas"))
    assert "conv1 (conv): this mode needs cuDNN 9" in refused("--mode vendor", env=env)
    on_gpu("a.db", env=env)
    on_gpu("b.db", MLP, "--mode vendor", env=env)
    assert "cuDNN not loaded, and not needed in exact mode" in prose(samebits("doctor", env=env))


def test_doctor_explains_the_versions_and_tests_every_backend():
    text = prose(samebits("doctor", env=machine(gpus=2)))
    for words in ("scalar ok", "a ceiling, not an installed toolkit", "runtime 1", "toolkit 1", "GPU cuda:1", "68 SMs"):
        assert words in text
    assert text.count("exact ok: the known bits") == 2


def test_doctor_on_a_k80_says_what_applies_even_without_the_module():
    text = prose(samebits("doctor", env=machine(only(), capability=37, driver=11040, release=470)))
    assert "release 470.00, which runs programs up to CUDA 11.4" in text
    assert "only recording and the CPU engine apply" in text


def test_doctor_fails_on_wrong_bits():
    assert "exact FAILED: the case 'denormals'" in prose(samebits("doctor", env=machine(flushes_denormals=1), status=2))


@pytest.mark.slow
@needs_vendors
def test_the_real_modules_link_against_the_real_libraries():
    text = prose(samebits("doctor", env={"SAMEBITS_MODULES": str(BUILD / "modules")}))
    assert "for products in vendor and fast mode cuDNN 9." in text


@needs_vendors
class TestVendorModes:
    def test_vendor_repeats_keeps_to_float32_and_records_every_choice(self):
        env = {**RTX, "CUBLAS_WORKSPACE_CONFIG": ":4096:8"}
        on_gpu("a.db", "--mode vendor", env=env)
        on_gpu("b.db", "--mode vendor", env=env)
        diff("identical")
        keys = {"cuDNN": {"engine", "knobs"}, "cuBLASLt": {"algorithm", "tile", "stages", "split_k", "reduction"}}
        for kernel in chosen("a.db"):
            settings = dict(word.split("=") for word in kernel["settings"].split())
            assert settings.keys() >= keys[kernel["kernel"].split()[0]]
            assert settings["math"] == "fp32"
            assert not {"nondeterministic", "tensor_core", "down_convert_inputs"} & set(settings["notes"].split(","))
            assert kernel["workspace"] > 0
            assert kernel["output"].startswith(kernel["where"])
        environment = show("a.db")["environment"]
        assert (environment["gpu.capability"], environment["gpu.multiprocessors"]) == ("8.6", "68")
        assert environment["env.CUBLAS_WORKSPACE_CONFIG"] == ":4096:8"
        assert environment.keys() >= {"gpu", "cuda.driver", "cuda.runtime", "cublas.version", "cudnn.version"}

    @pytest.mark.parametrize("config", ["small", "residual"])
    def test_vendor_trains_what_exact_does(self, config):
        changes, config = ["--steps 1", "train.optimizer={lr: 0.1}"], ROOT / f"fixtures/{config}.yaml"
        train("a.db", *changes, config=config)
        train("b.db", *changes, "--device cuda", "--mode vendor", config=config, env=RTX)
        a, b = read_safetensors("a.safetensors"), read_safetensors("b.safetensors")
        assert all(np.allclose(a[name], b[name], atol=1e-5) for name in a)
        finding, evidence = root()
        assert (finding["cause"], finding["where"], evidence["kernel"][1]) == ("kernel", "conv1", "cuDNN engine 1")

    @pytest.mark.slow
    def test_vendor_fine_tunes_a_mobilenet_as_exact_does(self):
        how = {"config": ROOT / "fixtures/mobilenet.yaml"}
        train("start.db", "seed=1", **how)
        changes = ["--steps 1", "model.weights=start.safetensors", "train.optimizer={lr: 0.01}"]
        train("a.db", *changes, **how)
        train("b.db", *changes, "--device cuda", "--mode vendor", env=RTX, **how)
        a, b = read_safetensors("a.safetensors"), read_safetensors("b.safetensors")
        assert all(np.allclose(a[name], b[name], atol=1e-5) for name in a)

    @pytest.mark.parametrize(("fastest", "engine"), [(0, 46), (1, 0), (2, 1)])
    def test_fast_takes_the_quickest(self, fastest, engine):
        on_gpu("a.db", "--mode fast", env=machine(fastest=fastest))
        assert {k["kernel"] for k in chosen("a.db") if k["op"] == "conv"} == {f"cuDNN engine {engine}"}

    def test_with_no_engine_an_exact_kernel_runs_and_says_so(self):
        notices = on_gpu("a.db", "--mode vendor", env=machine(no_engines=1)).stderr
        assert "conv1, forward convolution: cuDNN has no engine for it that this mode allows; running exact" in notices
        train("b.db", *TINY)
        diff("identical")
        assert "vendor unavailable: in the case 'product'" in prose(samebits("doctor", env=machine(no_engines=1)))

    @pytest.mark.parametrize(("model", "where"), [([], "conv1"), ([MLP], "linear1")])
    def test_tf32_on_one_gpu_is_precision(self, model, where):
        on_gpu("a.db", "--mode fast", *model, env=T4)
        on_gpu("b.db", "--mode fast", *model, env=RTX)
        finding, evidence = root()
        assert (finding["cause"], finding["where"], finding["confidence"]) == ("precision", where, "high")
        assert "in use in b.db" in finding["reason"]
        assert 5e-5 < finding["size"] < 2e-3
        assert evidence["kernel"] in [
            ("cuDNN engine 0", "cuDNN engine 46"),
            ("cuBLASLt algorithm 10", "cuBLASLt algorithm 12"),
        ]
        assert (evidence["kernel.math"], evidence["gpu.capability"]) == (("fp32", "tf32"), ("7.5", "8.6"))

    def test_the_variable_that_forbids_tf32_is_cited(self):
        on_gpu("a.db", "--mode fast")
        on_gpu("b.db", "--mode fast", env={**RTX, "NVIDIA_TF32_OVERRIDE": "0"})
        finding, evidence = root()
        assert (finding["cause"], evidence["env.NVIDIA_TF32_OVERRIDE"]) == ("precision", (None, "0"))

    def test_another_algorithm_is_kernel_and_only_its_own_library_is_cited(self):
        on_gpu("a.db", "--mode vendor", env=T4)
        on_gpu("b.db", "--mode vendor", env={**RTX, **machine(cublas_version=130200, cudnn_version=92000)})
        finding, evidence = root()
        assert (finding["cause"], evidence["kernel"]) == ("kernel", ("cuDNN engine 0", "cuDNN engine 1"))
        assert finding["size"] < 1e-6
        assert evidence.keys() >= {"kernel.knobs", "gpu.multiprocessors", "cudnn.version"}
        assert "cublas.version" not in evidence

    def pin_one(self, output, samples, kernel, settings):
        """b.db is a.db's training again, but for the kernel of one tensor."""
        on_gpu("a.db", "--mode fast", env=machine(fastest=1))
        shutil.copy("a.db", "pins.db")
        sql = "UPDATE kernels SET kernel = ?, settings = ? WHERE output = ? AND samples = ?"
        edit("pins.db", sql, kernel, settings, output, samples)
        on_gpu("b.db", "--kernels-from pins.db")

    def test_the_kernel_named_is_the_one_that_made_the_tensor_in_that_step(self):
        self.pin_one("conv1.weight.grad", 8, "cuDNN engine 46", "engine=46 knobs=none notes=tensor_core math=tf32")
        finding, evidence = root()
        assert (finding["cause"], finding["step"], finding["phase"], finding["where"]) == (
            "precision",
            2,
            "backward",
            "conv1",
        )
        assert evidence["kernel"] == ("cuDNN engine 0", "cuDNN engine 46")

    def test_tf32_for_another_batch_size_is_not_blamed(self):
        self.pin_one("conv2.input_grad", 16, "cuDNN engine 1", "engine=1 knobs=split_k_slc:4 notes=none math=fp32")
        edit("b.db", "UPDATE kernels SET settings = 'math=tf32' WHERE samples = 8 OR output = 'conv2.weight.grad'")
        assert root()[0]["cause"] == "kernel"

    def test_a_pin_reaches_only_its_own_op(self):
        on_gpu("a.db", "--mode vendor")
        shutil.copy("a.db", "pins.db")
        edit("pins.db", "UPDATE kernels SET kernel = 'exact cuda', settings = '' WHERE phase = 'evaluation'")
        on_gpu("b.db", "--kernels-from pins.db")
        assert all((kernel["kernel"] == "exact cuda") == (kernel["phase"] == "evaluation") for kernel in chosen("b.db"))
        assert (root()[0]["cause"], root()[0]["phase"]) == ("kernel", "evaluation")

    def test_tf32_behind_a_difference_of_rounding_is_a_second_finding(self):
        self.pin_one("conv2", 16, "cuDNN engine 46", "engine=46 knobs=none notes=tensor_core math=tf32")
        train("a.db", *TINY, "--force")
        findings = diff("diverged")["findings"]
        assert [(each["cause"], each["where"]) for each in findings] == [("kernel", "conv1"), ("precision", "conv2")]

    @pytest.mark.parametrize(
        ("change", "cause"),
        [("train.shards=2", "distribution"), ("seed=6", "seed"), ("train.batch_size=8", "hyperparameter")],
    )
    @pytest.mark.parametrize(("env", "also"), [(T4, ["precision"]), (RTX, [])], ids=["turing", "ampere"])
    def test_tf32_in_one_run_is_found_behind_another_cause(self, change, cause, env, also):
        on_gpu("a.db", "--mode fast", change, env=env)
        on_gpu("b.db", "--mode fast")
        assert [finding["cause"] for finding in diff("diverged")["findings"]] == [cause, *also]

    @pytest.mark.parametrize(("detail", "version"), [("ops", 91900), ("steps", 91900), ("ops", 92000)])
    def test_an_engine_that_does_not_repeat_is_a_race(self, detail, version):
        on_gpu("a.db", "--mode fast", f"--detail {detail}", env=machine(fastest=3, cudnn_version=version))
        for _ in range(5):  # two orders may round alike
            on_gpu("b.db", "--mode fast", f"--detail {detail}", "--force", env=machine(fastest=3))
            if show("a.db")["run_digest"] != show("b.db")["run_digest"]:
                break
        finding, _ = root()
        assert (finding["cause"], finding["phase"]) == ("race", "backward")
        assert "marks it as not deterministic" in finding["reason"]

    @pytest.mark.parametrize(("fastest", "cause"), [(0, "precision"), (2, "kernel")])
    def test_without_ops_on_record_another_tuning_is_still_no_race(self, fastest, cause):
        on_gpu("a.db", "--mode fast", "--detail steps", env=machine(fastest=1))
        on_gpu("b.db", "--mode fast", "--detail steps", env=machine(fastest=fastest))
        assert (root()[0]["cause"], root()[0]["confidence"]) == (cause, "medium")
        assert "--kernels-from" in root()[0]["capture"]

    @pytest.mark.parametrize("mode", ["vendor", "fast"])
    def test_pinned_kernels_repeat_a_run_where_the_choice_would_be_another(self, mode):
        on_gpu("a.db", f"--mode {mode}", "train.shards=3")
        notices = on_gpu(
            "b.db", "--kernels-from a.db", "train.shards=3", env=machine(multiprocessors=40, fastest=1)
        ).stderr
        assert "cannot honour" not in notices
        assert "gpu.multiprocessors is 40 here and 68 in a.db" in notices
        assert chosen("a.db") == chosen("b.db")
        diff("identical")

    def test_what_cannot_be_honoured_is_told_op_by_op(self):
        on_gpu("a.db", "--mode fast")
        notices = on_gpu("b.db", "--kernels-from a.db", env=T4).stderr
        for launch in (
            "conv1, forward convolution",
            "conv2, backward convolution_input_gradient",
            "linear1, evaluation product",
        ):
            assert f"{launch}: cannot honour cu" in notices
        assert "(it uses TF32, which takes compute capability 8.0); running cuDNN engine 0" in notices
        assert "\n0 of 19 products and convolutions run as in a.db" in notices
        assert "(it needs --device cuda); running OpenBLAS" in train("c.db", *TINY, "--kernels-from a.db").stderr
        other = on_gpu("d.db", "--kernels-from a.db", "model.layers.9.linear.features=11").stderr
        assert "linear1, forward product: a.db has no kernel for these shapes" in other
        assert "conv1" not in other

    @pytest.mark.parametrize(
        "settings",
        [
            "",
            "engine=9999 knobs=none algorithm=9999",
            "engine=1 knobs=" + "tile_size:1," * 99,
            "engine=35 knobs=none math=fp32 compute=" + "x" * 999,
            "engine=46 knobs=none math=fp32 \x1b[2J",
        ],
        ids=["empty", "unknown", "long", "half precision", "false"],
    )
    def test_a_spoilt_pin_is_not_honoured(self, settings):
        on_gpu("a.db", "--mode vendor")
        edit("a.db", "UPDATE kernels SET settings = ? WHERE problem != ''", settings)
        notices = on_gpu("b.db", "--kernels-from a.db").stderr
        assert "\n0 of 19" in notices
        assert "\x1b" not in notices
        assert {kernel["settings"].split()[-1] for kernel in chosen("b.db")} == {"math=fp32"}

    def test_pins_are_refused_where_they_make_no_sense(self):
        on_gpu("a.db", "--mode vendor")
        assert "--mode exact rules out" in refusal("train", SMALL, "--kernels-from", "a.db", "--mode", "exact")
        assert "is the run that --kernels-from reads" in refusal(
            "train", SMALL, "--kernels-from", "a.db", "-o", "a.db", "--force"
        )

"""`check`, `vary` and `noise` on real trainings. tests/cli has their logic, which needs no torch."""

import glob
import json
import os
import struct
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from harness import ENVIRONMENT, SAMEBITS, TIMEOUT, op_level
from prelude import loader
from recorded import RunFile, long, write_script
from samebits import _changes
from samebits._patches import Patches
from samebits._torch.nudge import Nudge

CNN = """
torch.manual_seed(0)
nn = torch.nn
model = nn.Sequential(nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Conv2d(16, 32, 3), nn.Flatten(),
                      nn.Linear(32 * 12 * 12, 10))
optimizer = torch.optim.SGD(model.parameters(), 0.01)
saved = os.path.join(sys.argv[1], "last.pt")
if os.path.exists(saved):
    model.load_state_dict(torch.load(saved))
for step in range(10):
    optimizer.param_groups[0]["lr"] = 0.005 if str(step) in sys.argv[2:] else 0.01
    loss = nn.functional.cross_entropy(model(torch.randn(32, 3, 16, 16)), torch.randint(10, (32,)))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    torch.save(model.state_dict(), saved)
    print("made step", step)
with torch.no_grad():
    print("score", sum(model.eval()(torch.randn(2, 3, 16, 16)).exp().mean().item() for _ in range(2)))
"""


def run(folder, *words, status, threads=1):
    environment = {**ENVIRONMENT, "OMP_NUM_THREADS": str(threads), "MKL_NUM_THREADS": str(threads)}
    words = [SAMEBITS, words[0], "--json", *words[1:]]
    done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True, timeout=4 * TIMEOUT)
    assert done.returncode == status, done.stdout + done.stderr
    return json.loads(done.stdout or "null"), done.stderr


def vary(folder, script, status, *words):
    report, _ = run(folder, "vary", "--", *write_script(folder, script), *words, "{out}", status=status)
    return report, {change["name"]: change for change in report["changes"]}


def read_dump(path):
    content = path.read_bytes()
    (length,) = struct.unpack_from("<Q", content)
    header, body = json.loads(content[8 : 8 + length]), content[8 + length :]
    return {
        name.split()[-1]: np.frombuffer(body[slice(*entry["data_offsets"])], "<f4") for name, entry in header.items()
    }


@op_level
def test_a_band_serves_as_the_reference_of_checks(tmp_path):
    command = ["--", *write_script(tmp_path, CNN), "{out}"]
    band, errors = run(tmp_path, "noise", "--twins", "1", "--detail", "auto", *command, status=0)
    assert (band["steps"], band["band"]["twins"], band["band"]["one_percent_step"]) == (10, 1, None)
    scores = [float(line.split()[1]) for line in errors.splitlines() if line.startswith("score")]
    assert list(band["band"]["metrics"].values())[-1] == {"low": min(scores), "high": max(scores)}
    rounded, _ = run(tmp_path, "check", "band.db", "--noise", "band.db", *command, status=0, threads=2)
    assert rounded["noise"]["result"] == "inside"

    verdict, errors = run(tmp_path, "check", "band.db", *command, "4", status=1)
    assert [verdict["findings"][0][key] for key in ("step", "cause")] == [4, "hyperparameter"]
    assert "made step 4" in errors
    assert "made step 6" not in errors
    (dump,) = tmp_path.glob("band.check.step4.*.safetensors")
    tensors = read_dump(dump)
    assert np.allclose(tensors["output"], tensors["self"] - 0.005 * tensors["other"], rtol=1e-6, atol=1e-9)
    assert not np.array_equal(tensors["output"], tensors["self"])


@long
@op_level
def test_an_evaluation_that_leaves_the_band_fails_a_check_behind_rounding(tmp_path):
    run(tmp_path, "noise", "--twins", "2", "--", *write_script(tmp_path, CNN), "{out}", status=0)
    edited = "\n\n" + CNN.replace("model.eval()", "model")  # which also moves the line
    command = ["--", *write_script(tmp_path, edited), "{out}"]
    noise = run(tmp_path, "check", "band.db", "--noise", "band.db", *command, status=1, threads=2)[0]["noise"]
    assert (noise["result"], noise["step"]) == ("outside", 9)
    assert noise["name"].startswith("train.py:")


@long
@op_level
def test_vary_finds_that_a_cnn_depends_on_the_threads(tmp_path):
    report, changes = vary(tmp_path, CNN, 1)
    threads = changes["threads"]
    assert (threads["result"], threads["finding"]["cause"], threads["finding"]["step"]) == ("differs", "kernel", 0)
    assert threads["finding"]["op"].startswith("aten::")
    assert [changes[name]["result"] for name in ("nothing", "hash seed", "directory order")] == ["same"] * 3
    assert changes["loader workers"]["result"] == "untried"
    assert [(racy["op"], racy["on_this_device"]) for racy in report["racy_ops"]] == [
        ("aten::convolution_backward", False)
    ]


@long
@op_level
def test_vary_finds_sets_listings_workers_and_racy_ops(tmp_path):
    (tmp_path / "data").mkdir()
    for number in range(8):
        (tmp_path / "data" / str(number)).touch()
    script = """
    import pathlib
    class Data(torch.utils.data.Dataset):
        files = list(pathlib.Path("data").iterdir())
        kinds = list({"cat", "dog", "bird"})
        def __len__(self): return 8
        def __getitem__(self, index):
            return torch.rand(4) + int(self.files[index].name), self.kinds.index("cat")
    torch.manual_seed(0)
    model = torch.nn.Linear(4, 3)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for x, y in torch.utils.data.DataLoader(Data(), 2):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(x)[torch.tensor([0, 0])], y).backward()
        optimizer.step()
    """
    report, changes = vary(tmp_path, script, 1)
    assert [changes[name]["result"] for name in ("hash seed", "loader workers", "directory order")] == ["differs"] * 3
    assert changes["nothing"]["result"] == "same"
    assert any("index_put" in racy["op"] and racy["on_this_device"] for racy in report["racy_ops"])


@long
def test_a_missing_seed_is_found_by_vary_and_refused_by_noise(tmp_path):
    _, changes = vary(tmp_path, CNN.replace("torch.manual_seed(0)", ""), 1)
    assert (changes["nothing"]["finding"]["cause"], changes["threads"]["result"]) == ("seed", "untried")
    assert "(seed) is not shown" in run(tmp_path, "noise", "--", sys.executable, "train.py", "{out}", status=2)[1]


@pytest.mark.parametrize("name", ["vary", pytest.param("noise", marks=long)])
def test_a_rerun_that_resumes_is_trouble(name, tmp_path):
    report, errors = run(tmp_path, name, "--", *write_script(tmp_path, CNN), ".", status=2)
    assert report is None
    assert "resumed from an earlier run's files" in errors


@long
def test_check_stops_all_ranks(tmp_path):
    script = """
    torch.distributed.init_process_group("gloo")
    torch.manual_seed(0)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 2))
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for step in range(30):
        optimizer.param_groups[0]["lr"] = 0.05 if str(step) in sys.argv[2:] else 0.1
        model(torch.randn(4, 4)).square().mean().backward()
        optimizer.step()
    """
    write_script(tmp_path, script)
    launcher = ["-m", "torch.distributed.run", "--nproc_per_node=2", "--master_addr=127.0.0.1", "--master_port=29641"]
    command = ["--", sys.executable, *launcher, "train.py", "{out}"]
    run(tmp_path, "check", "ref.db", "--update", "--detail", "steps", *command, status=0)
    verdict, _ = run(tmp_path, "check", "ref.db", *command, "5", status=1)
    assert (verdict["findings"][0]["step"], verdict["runs"][1]["status"], verdict["runs"][1]["steps"]) == (
        5,
        "complete",
        8,
    )


@long
def test_a_training_behind_a_shell_ends_with_its_interrupted_check(tmp_path):
    script = CNN.replace("range(10)", "range(10**9)").replace('step", step)', 'step", step, flush=True)')
    shell = f"{sys.executable} {write_script(tmp_path, script)[1]} .; true {{out}}"
    words = [SAMEBITS, "check", "ref.db", "--update", "--", "sh", "-c", shell]
    process = subprocess.Popen(words, cwd=tmp_path, env=ENVIRONMENT, stderr=subprocess.PIPE, text=True)
    next(line for line in process.stderr if "made step" in line)
    process.terminate()
    process.communicate(timeout=TIMEOUT)  # the training holds the pipe for as long as it lives
    assert process.returncode == 2


@long
def test_a_small_reference_stays_under_200_kb(tmp_path):
    script = """
    torch.manual_seed(0)
    model = torch.nn.Linear(4, 2)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for step in range(1000):
        y = model(torch.randn(8, 4))
        loss_classifier, loss_box_reg, loss_objectness = y.square().mean(), y.abs().mean(), y.var()
        optimizer.zero_grad()
        (loss_classifier + loss_box_reg + loss_objectness).backward()
        optimizer.step()
    """
    run(tmp_path, "check", "ref.db", "--update", "--detail", "steps", "--", *write_script(tmp_path, script), status=0)
    parts = 0 if torch.__version__.startswith("1.") else 3  # variables are known by the ops that made them
    assert RunFile(tmp_path / "ref.db").query("SELECT count(*) FROM metrics") == [(parts * 63,)]
    assert (tmp_path / "ref.db").stat().st_size < 200_000


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("way", [1, 2, 3])
def test_a_nudge_is_one_ulp(way, dtype):
    values = np.array([*np.random.RandomState(0).randn(200), 1, -2, 0, np.inf, np.nan], dtype)
    weight, state = torch.nn.Parameter(torch.from_numpy(values.copy())), torch.get_rng_state()
    nudge = Nudge(way)
    for _ in range(2):
        nudge.apply([weight], has_trained=False)
    moved, values = weight.detach().numpy()[:-3], values[:-3]
    outward = moved == np.nextafter(values, 2 * values)
    assert (outward | (moved == np.nextafter(values, 0 * values))).all()
    assert outward.mean() == {1: 1, 2: 0, 3: pytest.approx(0.5, abs=0.15)}[way]
    assert str(weight.tolist()[-3:]) == "[0.0, inf, nan]"
    assert torch.equal(state, torch.get_rng_state())


def test_weights_that_are_loaded_after_a_first_call_are_nudged_again():
    model, nudge = torch.nn.Linear(1, 1, bias=False), Nudge(1)
    for has_trained, expected in [(False, 1 + 2**-23), (False, 1 + 2**-23), (True, 1)]:
        model.load_state_dict({"weight": torch.ones(1, 1)})
        nudge.apply(model.parameters(), has_trained)
        assert model.weight.item() == expected


@pytest.fixture
def change():
    patches = Patches()
    yield lambda name: _changes.make(
        SimpleNamespace(options=SimpleNamespace(change=name), patches=patches, after_import=patches.after_import)
    )
    patches.undo()


def test_listings_are_reversed(change, tmp_path):
    def listings():
        with os.scandir(tmp_path) as entries:
            scanned = [entry.name for entry in entries]
        by_pathlib = [list(tmp_path.iterdir()), list(tmp_path.glob("*")), list(tmp_path.rglob("*"))]
        return [os.listdir(tmp_path), scanned, glob.glob(f"{tmp_path}/*"), next(os.walk(tmp_path))[2], *by_pathlib]

    for name in "abcde":
        (tmp_path / name).touch()
    before = listings()
    change("listings")
    assert listings() == [each[::-1] for each in before]


def test_workers_are_changed_once(change):
    change("workers")
    assert [loader(num_workers=count).num_workers for count in (0, 1, 2)] == [2, 2, 1]
    assert loader(num_workers=loader().num_workers).num_workers == 2
    assert len(list(loader())) == len(loader())


def test_autotuning_stays_as_it_is_set(change):
    change("no-autotuning")
    torch.backends.cudnn.benchmark = True
    assert not torch._C._get_cudnn_benchmark()

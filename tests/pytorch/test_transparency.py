"""A recorded program computes the same bits as an unrecorded one, and the recorder lasts to its end."""

import copy
import io
import pickle
import random
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import samebits
import torch
from harness import ENVIRONMENT, HERE, needs_torch, needs_torchscript, op_level
from prelude import batches, convnet, descend, digest, images, loss_on, mlp, seed_everything, sgd, train
from recorded import LONG, RunFile, long
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

pytestmark = pytest.mark.filterwarnings("ignore")
CASES = []


def case(*version, marks=()):
    def add(function):
        CASES.append(pytest.param(function, marks=[needs_torch(*version or (1, 9)), *marks], id=function.__name__))
        return function

    return add


def outcome(function):
    seed_everything(0)
    result = function()
    return digest([result, torch.get_rng_state(), np.random.random(), random.random()])


def compare(function, path):
    expected = outcome(function)
    with samebits.record(path):
        assert outcome(function) == expected
    return RunFile(path).check_complete()


def fit(model, loss=loss_on, optimizer=None, shape=(12,)):
    return train(model, batches(2, shape), optimizer, epochs=1, loss=loss)


def gradients(function, *shapes):
    inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
    result = function(*inputs)
    return [result, *torch.autograd.grad(result, inputs, torch.randn_like(result))]


@case()
def gradient_of_prod():
    return gradients(torch.prod, (37,)), gradients(lambda x: x.prod(1), (5, 19))


@case()
def broadcast_matmul():
    shapes = [((1, 17, 33), (5, 33, 9)), ((5, 17, 33), (1, 33, 9)), ((17, 33), (5, 33, 9)), ((3, 1, 7, 33), (33,))]
    return [gradients(torch.matmul, *pair) for pair in shapes]


@case(2, 0)
def numbers_as_operands():
    results = []
    for x in (torch.arange(5), torch.rand(5).bfloat16(), torch.tensor(0.3), torch.tensor(3, dtype=torch.uint8)):
        for y in (x * 0.1, 0.1 - x, x / 3, 2**x, x + True, x + 2**40, torch.div(x, 2, rounding_mode="floor"), x % 2):
            results += [y, str(y.dtype)]
    return results


@case()
def transformer_inference():
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 4, 32, batch_first=True), 2).eval()
    x, padding = torch.randn(3, 7, 16), torch.arange(7) >= torch.tensor([[7], [4], [5]])
    with torch.no_grad():
        return model(x), model(x, src_key_padding_mask=padding)


@case()
def recurrent_layers():
    lstm, x = nn.LSTM(12, 8, 2, dropout=0.5), torch.randn(5, 3, 12)
    packed = nn.utils.rnn.pack_padded_sequence(x, [5, 3, 2])
    descend(sgd(lstm), lstm(x)[0].sum() + lstm(packed)[0].data.sum())
    return lstm


@case(2, 0)
def autocast():
    def loss(model, batch):
        with torch.autocast("cpu", torch.bfloat16):
            return loss_on(model, batch)

    return fit(convnet(), loss, shape=(3, 12, 12))


@case()
def channels_last():
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.AdaptiveAvgPool2d(1), nn.Conv2d(8, 3, 1))
    return train(nn.Sequential(model, nn.Flatten()).to(memory_format=torch.channels_last), images(), epochs=1)


@case()
def sparse_gradients():
    results = []
    for kind in (torch.optim.SGD, torch.optim.SparseAdam, torch.optim.Adagrad):
        table = nn.Embedding(20, 4, padding_idx=0, sparse=True)
        optimizer = kind(list(table.parameters()), lr=0.1)
        for _ in range(2):
            descend(optimizer, table(torch.randint(20, (9,))).square().sum())
        results.append(table)
    return results


@case()
def views_written_under_no_grad():
    model = mlp()
    with torch.no_grad():
        row = model.fc1.weight[0]
        row.fill_(0.5)
    fit(model)
    with torch.no_grad():
        return model, nn.Identity()(row), nn.Sequential(nn.Linear(12, 2))(row)


@case(2, 0)
def nested_tensors():
    nested = torch.nested.nested_tensor([torch.randn(2, 12), torch.randn(5, 12)], requires_grad=True)
    padded = torch.nested.to_padded_tensor(F.relu(nn.Linear(12, 3)(nested)), 0.0)
    padded.sum().backward()
    return padded, nested.grad.unbind()


@case(2, 5)
def jagged_tensors():
    model, parts = nn.Linear(12, 3), [torch.randn(2, 12), torch.randn(5, 12)]
    descend(sgd(model), (model(torch.nested.nested_tensor(parts, layout=torch.jagged)) * 2).values().sum())
    return model


@case()
def quantized_models():
    tools, x = torch.quantization, torch.randn(4, 12)
    dynamic = tools.quantize_dynamic(mlp().eval())
    static = nn.Sequential(tools.QuantStub(), nn.Linear(12, 8), nn.ReLU(), nn.Linear(8, 3), tools.DeQuantStub())
    static.qconfig = tools.get_default_qat_qconfig(torch.backends.quantized.engine)
    return dynamic(x), tools.convert(fit(tools.prepare_qat(static)).eval())(x)


def checkpointed(**options):
    def loss(model, batch):
        return F.cross_entropy(checkpoint(lambda x: 2 ** model[1:](x), model[0](batch[0]), **options), batch[1])

    return fit(mlp(), loss)


@case()
def reentrant_checkpoint():
    return checkpointed(**({} if torch.__version__.startswith("1.") else {"use_reentrant": True}))


@case(2, 0)
def checkpoint_by_hooks():
    return checkpointed(use_reentrant=False)


@case()
def double_backward():
    def loss(model, batch):
        x = batch[0].clone().requires_grad_()
        (slope,) = torch.autograd.grad(model(x).sum(), x, create_graph=True)
        return (slope.norm(dim=1) - 1).square().mean()

    return fit(mlp(), loss)


@case(2, 0)
def forward_mode():
    dual = torch.autograd.forward_ad
    with dual.dual_level():
        return tuple(dual.unpack_dual(2 ** mlp()(dual.make_dual(torch.randn(4, 12), torch.randn(4, 12))) * 3))


@case(2, 0)
def function_transforms():
    func, model, (x, y) = torch.func, mlp(drop=None), batches(1)[0]

    def loss(weights, x, y):
        return F.cross_entropy(func.functional_call(model, weights, (x[None],)), y[None]) * 2

    each = func.vmap(func.grad(loss), (None, 0, 0))(dict(model.named_parameters()), x, y)
    noise = func.vmap(lambda row: F.dropout(row) + 1 / row, randomness="different")(x)
    curvature = func.hessian(lambda row: (2 ** model(row)).sum())(x[0])
    return list(each.values()), noise, curvature, func.functionalize(lambda t: t.clone().add_(1))(x), fit(model)


@case()
def subclass_with_torch_function():
    seen = []

    class Logged(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            seen.append(function.__name__)
            return super().__torch_function__(function, types, args, kwargs or {})

    model = fit(mlp(), lambda model, batch: loss_on(model, (batch[0].as_subclass(Logged), batch[1])))
    return model, seen


@case(2, 0)
def subclass_with_torch_dispatch():
    from torch.utils._pytree import tree_map

    class Wrapper(torch.Tensor):
        __torch_function__ = torch._C._disabled_torch_function_impl

        def __new__(cls, inner):
            made = torch.Tensor._make_wrapper_subclass(cls, inner.shape, strides=inner.stride(), dtype=inner.dtype)
            made.inner = inner
            return made

        @classmethod
        def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
            args, kwargs = tree_map(lambda item: item.inner if isinstance(item, cls) else item, (args, kwargs or {}))
            return tree_map(lambda item: cls(item) if isinstance(item, torch.Tensor) else item, op(*args, **kwargs))

    model = mlp()
    loss = (model(Wrapper(torch.randn(4, 12))) * 2).sum()
    return [getattr(each, "inner", each) for each in torch.autograd.grad(loss, list(model.parameters()))]


@case(2, 0)
def modes():
    from torch.utils._python_dispatch import TorchDispatchMode

    seen = []

    class Ops(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            seen.append(str(op))
            return op(*args, **kwargs or {})

    class Functions(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            seen.append(function.__name__)
            return function(*args, **kwargs or {})

    models = [mlp(), mlp()]
    for model, mode in zip(models, (Ops, Functions)):
        optimizer = sgd(model)
        with mode():
            descend(optimizer, model(torch.randn(4, 12)).sum())
    return models, [name for name in seen if name != "__get__" and "detach" not in name]


@case(2, 0)
def meta_and_fake_tensors():
    from torch._subclasses.fake_tensor import FakeTensorMode

    with torch.device("meta"):
        shapes = [mlp()(torch.randn(4, 12)).shape]
    with FakeTensorMode():
        model = mlp()
        descend(sgd(model), model(torch.randn(4, 12)).sum())
    return shapes, fit(mlp())


@case()
def inference_mode():
    model = fit(mlp(norm=nn.BatchNorm1d(16))).eval()
    with torch.inference_mode():
        y = model(torch.randn(4, 12)).mul_(2)
        return y, 2**y, y[0].sum().item()


@case()
def lazy_and_parametrized_modules():
    return fit(mlp(fc1=nn.LazyLinear(16), fc2=nn.utils.spectral_norm(nn.Linear(16, 3))))


@case()
def optimizers():
    results = []
    for kind in ("Adam", "AdamW", "RMSprop", "Adadelta", "ASGD", "Rprop", "Adamax"):
        for options in ({}, {"foreach": True})[: 1 if torch.__version__.startswith("1.") else 2]:
            model = mlp()
            results.append(fit(model, optimizer=getattr(torch.optim, kind)(model.parameters(), **options)))
    optimizer = torch.optim.LBFGS(model.parameters(), max_iter=3)
    optimizer.step(lambda: (loss := loss_on(model, batches(1)[0]), loss.backward()) and loss)
    return results


@case(marks=[needs_torchscript])
def torchscript_trace():
    return fit(torch.jit.trace(mlp(drop=None), torch.randn(8, 12)))


def _slope(x: torch.Tensor):
    torch.manual_seed(3)
    return torch.autograd.grad([(2 ** (x * torch.rand_like(x))).sum()], [x])[0]


@case(marks=[needs_torchscript])
def torchscript_script():
    model = fit(torch.jit.script(mlp()))
    frozen = torch.jit.freeze(model.eval())
    return model, [frozen(torch.randn(4, 12)) for _ in range(3)]


@op_level
@needs_torchscript
def test_torchscript_knows_the_functions_that_are_wrapped(tmp_path):
    with samebits.record(tmp_path / "run.db"):  # first, since TorchScript keeps what it has compiled
        recorded = torch.jit.script(_slope)(torch.ones(3, requires_grad=True))
    assert torch.equal(recorded, _slope(torch.ones(3, requires_grad=True)))


@case()
def symbolic_trace():
    from torch import fx

    traced = fx.symbolic_trace(mlp())
    return traced.code, fit(traced)


@case(2, 0)
def make_fx():
    from torch.fx.experimental.proxy_tensor import make_fx

    model = mlp(drop=None)
    return make_fx(lambda x: 1 - torch.floor_divide(model(x), 2))(torch.randn(4, 12)).code, fit(model)


@case(2, 5)
def export():
    model, x = fit(mlp()).eval(), torch.randn(4, 12)
    programs = [torch.export.export(model, (x,), strict=strict) for strict in (False, True)]
    return [(program.module()(x), [str(node.target) for node in program.graph.nodes]) for program in programs]


@case(2, 5)
def higher_order_ops():
    class Branch(nn.Module):
        def forward(self, x):
            return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))

    x = torch.randn(4)
    return torch.export.export(Branch(), (x,), strict=False).module()(x), fit(mlp())


@needs_torch(2, 5)
def test_an_op_that_is_defined_during_the_recording_is_seen(tmp_path):
    with samebits.record(tmp_path / "run.db"):
        for factor in (2, 3):

            @torch.library.custom_op("transparency::scale", mutates_args=())
            def scale(x: torch.Tensor, by: int) -> torch.Tensor:
                return x * by

            fit(mlp(), lambda model, batch, by=factor: model(batch[0]).sum() * scale(torch.ones(()), by))
    run = RunFile(tmp_path / "run.db").check_complete(steps=4)
    assert run.query("SELECT count(*) FROM tensors WHERE op = 'transparency::scale'") == [(4,)]


@case()
def profiler():
    with torch.profiler.profile(record_shapes=True) as profile, torch.profiler.record_function("training"):
        model = fit(mlp())
    assert "aten::addmm" in {event.key for event in profile.key_averages()}
    return model


@case()
def threads_as_in_data_parallel():
    model = mlp(drop=None)

    def loss(model, batch):
        with ThreadPoolExecutor(2) as pool:
            halves = [pool.submit(model, half).result() for half in batch[0].chunk(2)]
        return F.cross_entropy(torch.cat(halves), batch[1])

    fit(model, loss)
    results, x = {}, torch.randn(8, 12)

    def evaluate(index):
        with torch.no_grad():
            results[index] = [model(x + count) for count in range(20)]

    threads = [threading.Thread(target=evaluate, args=(index,)) for index in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return fit(nn.DataParallel(model)), [results[index] for index in range(3)]


@case()
def copies_and_pickles():
    model = mlp(norm=nn.BatchNorm1d(16))
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 1)
    fit(model, optimizer=optimizer)
    saved = io.BytesIO()
    torch.save([model, optimizer.state_dict(), schedule.state_dict()], saved)
    assert b"samebits" not in saved.getvalue()
    pairs = [copy.deepcopy((model, optimizer)), pickle.loads(pickle.dumps((model, optimizer)))]
    return len(saved.getvalue()), [fit(twin, optimizer=its_optimizer) for twin, its_optimizer in pairs]


@case()
def pickled_seeding_functions():
    """As a worker_init_fn is. A copy of random.seed seeds a copy of the generator."""
    for seed in (torch.random.manual_seed, random.seed, np.random.seed):
        pickle.loads(pickle.dumps(seed))(7)


@case()
def memory_that_moves():
    x = torch.randn(4, 4)
    torch.from_numpy(x.numpy()).add_(1)
    grown = torch.zeros(0)
    torch.add(x, 1, out=grown)
    grown.resize_(2, 2).t_().mul_(2)
    return x.clone().share_memory_() + 1, grown, x.clone().set_(x[1]) * 2, x.view(torch.int32) + 1


@case()
def exceptions():
    x, failures = torch.randn(3, 4), []
    attempts = [
        lambda: x @ x,
        lambda: x[torch.tensor([5])],
        lambda: torch.linalg.cholesky(-torch.eye(2)),
        lambda: mlp()(x),
        lambda: x.sum().backward(),
        lambda: x.clone().requires_grad_().add_(1),
        lambda: x.clone().requires_grad_().numpy(),
        lambda: x.item(),
        lambda: mlp().load_state_dict({}),
        lambda: torch.optim.SGD([], lr=1),
        lambda: torch.manual_seed("x"),
        lambda: np.random.seed(-1),
    ]
    for attempt in attempts:
        with pytest.raises(Exception) as caught:  # noqa: PT011
            attempt()
        failures.append(f"{caught.type} {caught.value}")
    return failures, fit(mlp())


@case()
def warnings_as_errors():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return fit(mlp(norm=nn.BatchNorm1d(16)))


@pytest.mark.parametrize("function", CASES)
def test_same_bits(function, tmp_path):
    if function is torchscript_script:
        function()  # TorchScript optimizes what it has run, and so rounds otherwise
    compare(function, tmp_path / "run.db")


@needs_torch(2, 5)
@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=long)])
@pytest.mark.parametrize("what", ["module", "function", "step"])
def test_compiled_code_is_left_alone_and_listed(what, backend, tmp_path):
    def run():
        torch._dynamo.reset()
        torch._dynamo.utils.counters.clear()
        model = mlp()
        optimizer = sgd(model)
        if what == "step":
            step = torch.compile(lambda batch: descend(optimizer, loss_on(model, batch)), backend=backend)
            for batch in batches(2):
                step(batch)
        elif what == "module":
            fit(torch.compile(model, backend=backend, fullgraph=True), optimizer=optimizer)
        else:
            fit(model, torch.compile(loss_on, backend=backend, fullgraph=True), optimizer)
        return model, torch._dynamo.utils.counters["stats"]["unique_graphs"]

    if backend == "inductor":
        run()  # compiling draws from `random`, unless the cache has the code
    assert "torch.compile" in compare(run, tmp_path / "run.db").check_complete(steps=2).remarks


@op_level
def test_opinfo_samples():
    command = [sys.executable, HERE / "opinfo_trials.py", *["--all"] * LONG]
    done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, timeout=3600 if LONG else 600)
    assert done.returncode == 0, done.stdout + done.stderr

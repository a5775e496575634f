"""What PyTorch's samples of its ops do not show: layers, optimizers, draws, ties, large tensors and scalars."""

import copy
import math
import sys
from fractions import Fraction
from types import SimpleNamespace

import pytest
import samebits
import torch
from harness import needs_torch, op_level
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import rnn

pytestmark = op_level


@pytest.fixture
def exact(tmp_path):
    torch.manual_seed(0)
    return lambda: samebits.record(tmp_path / "run.db", exact=True, force=True, detail="steps")


def flat(item):
    if isinstance(item, rnn.PackedSequence):
        return [item.data]
    return [item] if isinstance(item, torch.Tensor) else [tensor for each in item for tensor in flat(each)]


def results_of(module, run, dtype):
    module = copy.deepcopy(module).to(dtype)
    outputs = flat(run(module, dtype))
    if outputs[0].requires_grad:
        sum(
            (each * torch.arange(each.numel()).view(each.shape).remainder(7).sub(3)).sum() for each in outputs
        ).backward()
    return outputs + [each.grad for each in module.parameters() if each.grad is not None] + list(module.buffers())


def hold_to_float64(exact, module, run, tolerance=3e-6):
    truth = results_of(module, run, torch.float64)
    with exact():
        ours = results_of(module, run, torch.float32)
    assert len(ours) == len(truth)
    for got, right in zip(ours, truth):
        assert got.shape == right.shape
        assert (got - right).abs().max() <= tolerance * right.abs().max()


def test_recurrent_layers_agree_with_float64(exact):
    both = {"num_layers": 2, "bidirectional": True}
    layers = [
        *(nn.LSTM(4, 6, **both), nn.LSTM(4, 6, 2, bias=False, proj_size=3, batch_first=True), nn.GRU(4, 6, **both)),
        *(nn.RNN(4, 6, 2), nn.RNN(4, 6, nonlinearity="relu", bias=False, batch_first=True)),
    ]
    cells, x = [nn.LSTMCell(4, 6), nn.GRUCell(4, 6), nn.RNNCell(4, 6, bias=False)], torch.randn(5, 3, 4)

    def run(modules, dtype):
        packed = rnn.pack_padded_sequence(x.to(dtype), [2, 5, 3], enforce_sorted=False)
        outputs = [layer(given) for layer in modules[0] for given in (x.to(dtype), x[:, 0].to(dtype), packed)]
        return outputs + [cell(x[1].to(dtype), cell(x[0].to(dtype))) for cell in modules[1]]

    hold_to_float64(exact, nn.ModuleList([nn.ModuleList(layers), nn.ModuleList(cells)]), run)


@needs_torch(2, 2)
def test_a_transformer_is_evaluated_without_its_fast_path(exact):
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 2).eval()
    x, padding = torch.randn(3, 5, 8), torch.arange(5) >= torch.tensor([[5], [3], [2]])
    with torch.no_grad():
        hold_to_float64(exact, encoder, lambda model, dtype: model(x.to(dtype), src_key_padding_mask=padding)[~padding])


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_large_images_agree_with_float64_and_keep_their_layout(exact, layout):
    model = nn.Sequential(
        *(nn.Conv2d(9, 40, 3, padding=1), nn.BatchNorm2d(40, momentum=None), nn.Tanh(), nn.MaxPool2d(3, 2, 1)),
        *(
            nn.Conv2d(40, 40, 1),
            nn.Conv2d(40, 40, 5, 2, 2, groups=40),
            nn.Upsample(scale_factor=2),
            nn.GroupNorm(5, 40),
        ),
    )
    del model[1].bias, model[0].bias  # the norm would leave that gradient nothing but rounding
    model[0].bias = model[1].bias = None
    x = torch.randn(4, 9, 50, 46).contiguous(memory_format=layout)

    def run(model, dtype):
        y = model(x.to(dtype))
        assert y.is_contiguous(memory_format=layout)
        return y

    hold_to_float64(exact, model, run, 1e-5)


def test_bits_do_not_depend_on_strides(exact):
    def results(x):
        torch.manual_seed(1)
        image = F.conv2d(x, x[:2, :, :3, :3], padding=1)
        return [x.sum(), x.var((0, 2)), x.cumsum(2), x.softmax(1), F.dropout(x), torch.empty_like(x).normal_(), image]

    x = torch.randn(5, 6, 37, 41)
    with exact():
        for ours, usual in zip(results(x.permute(3, 1, 0, 2).contiguous().permute(2, 1, 3, 0)), results(x)):
            assert torch.equal(ours, usual)


OPTIMIZERS = {
    "SGD": [{}, {"momentum": 0.9, "dampening": 0.2, "weight_decay": 0.1}, {"momentum": 0.8, "nesterov": True}],
    "Adam": [{"weight_decay": 0.1}, {"amsgrad": True}, {"maximize": True, "betas": (0.5, 0.9)}],
    "AdamW": [{"weight_decay": 0.1}],
}


def optimized(name, dtype, **settings):
    weight = nn.Parameter(torch.arange(-40, 60).to(dtype) / 64)
    optimizer = getattr(torch.optim, name)([weight], lr=0.125, **settings)
    for step in range(5):
        weight.grad = (torch.arange(100) * (step + 3) % 17 - 8).to(dtype) / 7
        optimizer.step()
    return weight.detach()


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_all_forms_of_an_optimizer_give_equal_bits_that_agree_with_float64(exact, name):
    forms = [{"foreach": False}, {"foreach": True}, {}, *[{"fused": True}] * (torch.__version__ >= "2.4")]
    truths = [optimized(name, torch.float64, **settings) for settings in OPTIMIZERS[name]]
    with exact():
        results = [[optimized(name, torch.float32, **each, **form) for form in forms] for each in OPTIMIZERS[name]]
    for truth, (first, *others) in zip(truths, results):
        assert (first - truth).abs().max() < 1e-6
        assert all(torch.equal(first, other) for other in others)


def test_other_optimizers_and_foreach_ops_go_through_covered_ops(exact):
    names = ["RMSprop", "Adagrad", "Adamax", "NAdam", "RAdam", "Adadelta"]
    truths = [optimized(name, torch.float64) for name in names]
    with exact():
        results = [[optimized(name, torch.float32, foreach=foreach) for foreach in (False, True)] for name in names]
    assert max((each - truth).abs().max() for truth, both in zip(truths, results) for each in both) < 2e-6


def test_an_update_still_spoils_a_graph_that_saved_the_weight(exact):
    weight = nn.Parameter(torch.ones(3))
    with exact():
        loss = (weight * weight).sum()
        loss.backward(retain_graph=True)
        torch.optim.SGD([weight], 0.1).step()
        if hasattr(torch.autograd.graph, "increment_version"):
            with pytest.raises(RuntimeError, match="modified by an inplace operation"):
                loss.backward()


def test_schedules_and_initializers_call_no_libm_and_get_it_back(exact, monkeypatch):
    from samebits._exact import scalars

    schedules, calls = sys.modules["torch.optim.lr_scheduler"], []
    monkeypatch.setattr(scalars, "power", lambda base, exponent: calls.append((base, exponent)) or 0.5)

    def rate():
        optimizer = torch.optim.SGD([nn.Parameter(torch.ones(1))], 1.0)
        schedule = schedules.PolynomialLR(optimizer, 10, power=0.9)
        optimizer.step()
        schedule.step()
        return optimizer.param_groups[0]["lr"]

    with exact():
        assert (rate(), calls) == (0.5, [(0.9, 0.9)])
        assert schedules.math.cos is scalars.cos
        assert nn.init.math.erf is scalars.erf
    assert (rate(), schedules.math) == (0.9**0.9, math)


def test_the_stand_ins_for_libm_are_accurate():
    from samebits._exact import scalars

    for x in (index / 37 for index in range(-300, 300)):
        assert abs(scalars.cos(x) - math.cos(x)) < 2e-15
        assert abs(scalars.erf(x) - math.erf(x)) < 1e-14
        assert math.isclose(scalars.power(0.97, x), 0.97**x, rel_tol=1e-15)
    assert scalars.power(0.999, 12345) == float(Fraction(0.999) ** 12345)
    assert [scalars.power(*each) for each in ((2, 3), (-2.0, 3), (0.0, 0.5), (9.0, 0.5))] == [8, -8.0, 0.0, 3.0]


def test_ties_go_to_the_lowest_index_and_the_last_write_wins(exact):
    x = torch.tensor([0.0, 1, -0.0, math.nan, 1, -math.nan, 0, -math.inf] * 5000)
    order = sorted(range(len(x)), key=lambda index: [1, 2, 1, 3, 2, 3, 1, 0][index % 8])
    largest = sorted(range(len(x)), key=lambda index: -[1, 2, 1, 3, 2, 3, 1, 0][index % 8])
    places, values = torch.arange(90_000) % 3, torch.arange(90_000)
    with exact():
        assert x.argsort().tolist() == order
        assert x.topk(12_000, largest=False).indices.tolist() == order[:12_000]
        assert x.topk(12_000, sorted=False).indices.tolist() == largest[:12_000]
        assert x.double().topk(12_000).indices.tolist() == largest[:12_000]
        assert x.kthvalue(5002).indices.item() == order[5001]
        last = [89_997, 89_998, 89_999]
        assert torch.zeros(3).long().index_put_((places,), values).tolist() == last
        assert torch.zeros(3).scatter_(0, places, values.float()).tolist() == last


def test_scatters_add_in_the_order_of_the_indices(exact):
    values = torch.tensor([2.0**24, 1, 1, -(2.0**24), 1, 1, 2.0**24, -(2.0**24)])
    places = torch.tensor([0, 0, 0, 0, 1, 1, 1, 1])
    with exact():
        assert torch.zeros(2).index_add(0, places, values).tolist() == [0, 2]
        assert torch.zeros(2).index_put((places,), values, accumulate=True).tolist() == [0, 2]
        assert torch.zeros(2).scatter_add(0, places, values).tolist() == [0, 2]


def test_floats_that_no_integer_holds_convert_by_one_rule(exact):
    x = torch.tensor([math.nan, 1e30, -math.inf, -1.5, 300.0])
    with exact():
        assert x.long().tolist() == [0, 2**63 - 2**39, -(2**63), -1, 300]
        assert x.cumsum(0, dtype=torch.int32).tolist() == x.int().cumsum(0, dtype=torch.int32).tolist()
        assert x.byte().tolist() == [0, 0, 0, 255, 44]


def test_overlapping_operands_and_many_axes(exact):
    x, deep = torch.arange(9.0).view(3, 3), torch.randn([2] * 8)
    sums, product = x + x.t(), deep * deep[0]
    with exact():
        assert torch.equal(x.add_(x.t()), sums)
        assert torch.equal(deep * deep[0], product)
        assert torch.allclose(deep.sum((1, 6)), deep.sum(6).sum(1), atol=1e-6)


def test_float64_and_complex_numbers_agree_with_pytorch(exact):
    x, z = torch.randn(7, 301, dtype=torch.float64), torch.randn(50, dtype=torch.complex64)
    extremes = torch.tensor([0, 5e-324, 1e-310, 2, 9, 1.7e308, math.inf, -1], dtype=torch.float64)

    def results():
        of_doubles = [x.std(1), x.mean(), x.cumsum(1), x.cumprod(0), x.norm(dim=0), x / 3 + x * x, extremes.sqrt()]
        return [*of_doubles, z.abs(), z.sgn(), z * z.conj(), torch.polar(z.real, z.imag)]

    with exact():
        ours = results()
    for got, usual in zip(ours, results()):
        tolerance = 1e-11 if got.dtype is torch.float64 else 1e-6
        torch.testing.assert_close(got, usual, rtol=tolerance, atol=0, equal_nan=True)


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_nearest_interpolation_picks_the_pixels_that_pytorch_does(exact, mode):
    def results():
        rows = [
            torch.arange(size, dtype=dtype).view(1, 1, 1, -1)
            for size in (9, 14)
            for dtype in (torch.float32, torch.float64)
        ]
        return [
            F.interpolate(row, scale_factor=(1, step / 20), mode=mode).tolist() for row in rows for step in range(5, 65)
        ]

    with exact():
        ours = results()
    assert ours == results()


def test_attention_refuses_a_mask_of_integers(exact):
    with exact(), pytest.raises(RuntimeError, match="attn_mask dtype"):
        F.scaled_dot_product_attention(*[torch.ones(1, 2, 2)] * 3, torch.ones(2, 2).long())


def furthest_from(values, distribution_function):
    """Kolmogorov's statistic, times the root of the count. It exceeds 1.95 once in a thousand times."""
    expected = distribution_function(values.double().sort().values)
    return (expected - torch.arange(len(values)) / len(values)).abs().max() * math.sqrt(len(values))


def test_draws_have_their_distributions(exact):
    count, chances = 40_000, torch.tensor([0.1, 0.0, 0.6, 0.3])
    with exact():
        drawn = [
            (torch.empty(count).uniform_(-2, 6), lambda x: (x + 2) / 8),
            (torch.rand(count, dtype=torch.float64), lambda x: x),
            (torch.normal(3, 2, [count]), lambda x: torch.special.ndtr((x - 3) / 2)),
            (torch.empty(count).exponential_(4), lambda x: 1 - (-4 * x).exp()),
            (torch.randint(-(10**12), 10**12, [count]), lambda x: x / 2e12 + 0.5),
            (torch.empty(count, dtype=torch.int64).random_(-(2**63), None), lambda x: x / 2.0**64 + 0.5),
            (nn.init.trunc_normal_(torch.empty(count)), lambda x: (torch.special.ndtr(x) - 0.02275) / 0.9545),
            (torch._standard_gamma(torch.full([count], 0.3)), lambda x: torch.special.gammainc(x.new_tensor(0.3), x)),
            (torch.distributions.Beta(2.0, 1.0).sample([count]), lambda x: x * x),
        ]
        picks = [torch.multinomial(chances.double(), count, True), torch.multinomial(chances.expand(count, 4), 2)[:, 0]]
        below_six = torch.empty(count).uniform_(5.999, 6)
        kept, order = F.dropout(torch.ones(count), 0.75), torch.randperm(count)
    assert below_six.max() < 6
    assert all(furthest_from(*each) < 1.95 for each in drawn)
    for each in picks:
        assert (each.bincount() / count - chances).abs().max() < 0.01
        assert 1 not in each
    assert kept.unique().tolist() == [0, 4]
    assert abs(kept.mean() - 1) < 0.03
    assert sorted(order.tolist()) == list(range(count))
    assert abs(torch.corrcoef(torch.stack([order, torch.arange(count)]))[0, 1]) < 0.02


def test_seeding_and_saving_a_generator_keep_their_meaning(exact):
    with exact():
        torch.manual_seed(3)
        first, state, second = torch.randn(5), torch.get_rng_state(), torch.randn(5)
        torch.set_rng_state(state)
        assert torch.equal(torch.randn(5), second)
        assert not torch.equal(first, second)
        state = torch.get_rng_state()
        assert torch.equal(torch.randn(5, generator=torch.Generator().manual_seed(3)), first)
        assert torch.equal(torch.get_rng_state(), state)


def test_a_cuda_generator_gives_the_keys_of_a_cpu_generator_with_its_seed():
    from samebits._exact.ops.draws import next_key

    on_gpu = SimpleNamespace(device=SimpleNamespace(type="cuda"), offset=0, initial_seed=lambda: 7)
    on_gpu.get_offset, on_gpu.set_offset = lambda: on_gpu.offset, lambda offset: setattr(on_gpu, "offset", offset)
    on_cpu = torch.Generator().manual_seed(7)
    keys = [next_key(on_cpu) for _ in range(4)]
    assert [next_key(on_gpu) for _ in range(4)] == keys
    on_gpu.offset = 8  # as from a checkpoint
    assert next_key(on_gpu) == keys[2]

"""`kernel`: the same inputs and arguments, rounded otherwise. Whether they are depends on the machine."""

import torch
from harness import ANY, MARKED, needs_torch, op_level
from prelude import Samples, convnet, images, loader, loss_on, mlp, sequence, train
from torch import nn
from torch.nn import functional as F

pytestmark = op_level
ONEDNN = ("onednn", "mkldnn")


def test_the_thread_count_is_cited_for_a_convolution(compare):
    def script(threads):
        torch.set_num_threads(threads)
        model = sequence(conv=nn.Conv2d(3, 8, 3), act=nn.Tanh(), pool=nn.AvgPool2d(30), flatten=nn.Flatten())
        return train(model, loader(Samples(shape=(3, 32, 32))))

    compare(script, 1, 2).skip_if_equal().diverged("kernel", 0, "conv", evidence="thread", values=(1, 2))


def test_a_long_sum_split_over_threads_is_found_at_its_line(compare):
    def script(threads):
        torch.set_num_threads(threads)

        def loss(model, batch):
            x, y = batch
            offset = (x.reshape(-1, 1) * torch.linspace(-1, 1, 999)).sum()  # <-
            return loss_on(model, (x + 1000 * offset, y))

        return train(mlp(), loss=loss)

    compare(script, 1, 2).skip_if_equal().diverged("kernel", 0, MARKED, evidence="thread", values=(1, 2))


def test_channels_last_is_a_layout_and_not_other_weights_or_ops(compare):
    def script(layout):
        return train(convnet().to(memory_format=getattr(torch, layout)), images())

    runs = compare(script, "contiguous_format", "channels_last").skip_if_equal()
    runs.diverged("kernel", 0, "conv", evidence=("channels", "layout", "stride", "format"))


def test_a_convolution_without_onednn_is_another_kernel(compare):
    def script(onednn):
        torch.backends.mkldnn.enabled = onednn
        return train(convnet(), images())

    compare(script, True, False).skip_if_equal().diverged("kernel", 0, "conv", evidence=ONEDNN)


def test_an_lstm_without_onednn_is_another_kernel_and_not_another_program(compare):
    def script(onednn):
        class Reader(nn.LSTM):
            def forward(self, x):
                return super().forward(x)[0][:, -1]

        torch.backends.mkldnn.enabled = onednn
        model = sequence(reader=Reader(12, 16, batch_first=True), head=nn.Linear(16, 3))
        return train(model, loader(Samples(shape=(5, 12))))

    compare(script, True, False).skip_if_equal().diverged("kernel", 0, "reader", evidence=ONEDNN)


@needs_torch(2, 3)
def test_another_attention_backend_is_another_kernel_and_not_another_program(compare):
    def script(backend):
        from torch.nn.attention import SDPBackend, sdpa_kernel

        class Attention(nn.Linear):
            def forward(self, x):
                return F.scaled_dot_product_attention(*super().forward(x).chunk(3, -1)).mean((1, 2))  # <-

        model = sequence(mixer=Attention(12, 48), head=nn.Linear(16, 3))
        with sdpa_kernel(getattr(SDPBackend, backend)):
            return train(model, loader(Samples(shape=(2, 10, 12))))

    runs = compare(script, "FLASH_ATTENTION", "MATH").skip_if_equal()
    runs.diverged("kernel", 0, ("mixer", MARKED), evidence=("flash", "math", "sdp", "attention"))


def test_the_instruction_set_is_cited(compare):
    def script():
        return train(mlp(norm=nn.LayerNorm(16)))

    runs = compare(script, env=({}, {"ATEN_CPU_CAPABILITY": "default"})).skip_if_equal()
    runs.diverged("kernel", 0, ANY, evidence=("capability", "avx"))

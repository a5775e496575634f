"""A PyTorch training whose steps are as short as can be, for bench/diff.py. It has a loader, a loss in three named
parts, a schedule and evaluations, so that its run file has every kind of record."""

import argparse
import itertools

import torch

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, required=True)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--decay-at", type=int, required=True)
options = parser.parse_args()


class Model(torch.nn.Module):  # type: ignore[misc]  # the linter has no torch
    def __init__(self) -> None:
        super().__init__()
        self.linear = torch.nn.Linear(4, 1, bias=False)

    def forward(self, rows: torch.Tensor) -> dict[str, torch.Tensor]:
        out = self.linear(rows)
        return {"loss_mean": out.mean(), "loss_norm": out.norm(), "loss_peak": out.max()}


torch.set_num_threads(1)
torch.manual_seed(options.seed)
rows = torch.randn(4096, 4)
loader = torch.utils.data.DataLoader(rows, batch_size=8, shuffle=True)
model = Model()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
schedule = torch.optim.lr_scheduler.StepLR(optimizer, options.decay_at)
for step, batch in zip(range(options.steps), itertools.chain.from_iterable(itertools.repeat(loader))):
    optimizer.zero_grad()
    parts = model(batch)
    (parts["loss_mean"] + parts["loss_norm"] + parts["loss_peak"]).backward()
    optimizer.step()
    schedule.step()
    if step % 100 == 99:
        with torch.no_grad():
            model(rows[:64])["loss_norm"].item()

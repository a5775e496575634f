"""A small GPT: tied embeddings, causal attention, dropout, clipping, AdamW with warm-up, and sampling at the end."""

import torch
from common import print_digest, seed_everything
from torch import nn
from torch.nn import functional as F

WORDS, LENGTH, WIDTH, HEADS = 50, 32, 64, 4


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.merge = nn.Linear(WIDTH, WIDTH)
        layers = [nn.Linear(WIDTH, 4 * WIDTH), nn.GELU("tanh"), nn.Linear(4 * WIDTH, WIDTH), nn.Dropout(0.1)]
        self.think = nn.Sequential(nn.LayerNorm(WIDTH), *layers)

    def forward(self, x):
        parts = [part.unflatten(2, (HEADS, -1)).transpose(1, 2) for part in self.mix(x).chunk(3, 2)]
        x = x + self.merge(F.scaled_dot_product_attention(*parts, is_causal=True).transpose(1, 2).flatten(2))
        return x + self.think(x)


class Gpt(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(WORDS, WIDTH), nn.Embedding(LENGTH, WIDTH)
        self.blocks = nn.Sequential(Block(), Block(), nn.LayerNorm(WIDTH))
        nn.init.normal_(self.words.weight, std=0.02)

    def forward(self, text):
        return F.linear(self.blocks(self.words(text) + self.places(torch.arange(text.size(1)))), self.words.weight)


def main():
    seed_everything()
    model, book = Gpt(), torch.arange(5000) ** 2 // 7 % WORDS
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3, betas=(0.9, 0.95), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, total_iters=3)
    for _ in range(6):
        text = book[torch.randint(len(book) - LENGTH - 1, (16, 1)) + torch.arange(LENGTH + 1)]
        optimizer.zero_grad()
        F.cross_entropy(model(text[:, :-1]).flatten(0, 1), text[:, 1:].flatten()).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()

    text = book[None, :4]
    with torch.no_grad():
        for _ in range(8):
            likely, words = model.eval()(text)[:, -1].topk(10)
            text = torch.cat([text, words.gather(1, likely.softmax(1).multinomial(1))], 1)
    print_digest([*model.state_dict().values(), text])


if __name__ == "__main__":
    main()

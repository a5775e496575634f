"""No optimizer: a small vision transformer under inference_mode, where PyTorch takes its fused path for attention."""

import torch
from common import CLASSES, labelled_pictures, print_digest, seed_everything
from torch import nn


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.patches = nn.Conv2d(3, 32, 8, stride=8)
        self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(32, 4, 64, batch_first=True), 2)
        self.head = nn.Linear(32, len(CLASSES))

    def forward(self, images):
        return self.head(self.encoder(self.patches(images).flatten(2).transpose(1, 2)).mean(1))


def main():
    seed_everything()
    model = Classifier().eval()
    loader = torch.utils.data.DataLoader(labelled_pictures(18, 32), batch_size=4)
    with torch.inference_mode():
        print_digest([model(images).softmax(1) for images, _ in loader])


if __name__ == "__main__":
    main()

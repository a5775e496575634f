"""A small DCGAN: two models and two optimizers, which take turns within one iteration."""

import torch
from common import labelled_pictures, print_digest, seed_everything
from torch import nn

NOISE = 16


def main():
    seed_everything()
    generator = nn.Sequential(
        *(nn.ConvTranspose2d(NOISE, 32, 4), nn.BatchNorm2d(32), nn.ReLU(True)),
        *(nn.ConvTranspose2d(32, 16, 4, 2, 1), nn.BatchNorm2d(16), nn.ReLU(True)),
        *(nn.ConvTranspose2d(16, 3, 4, 2, 1), nn.Sigmoid()),
    )
    discriminator = nn.Sequential(
        *(nn.utils.spectral_norm(nn.Conv2d(3, 16, 4, 2, 1)), nn.LeakyReLU(0.2, True)),
        *(nn.Conv2d(16, 32, 4, 2, 1), nn.BatchNorm2d(32), nn.LeakyReLU(0.2, True)),
        *(nn.Conv2d(32, 1, 4), nn.Flatten(0)),
    )
    generator_optimizer = torch.optim.Adam(generator.parameters(), lr=2e-4, betas=(0.5, 0.999))
    discriminator_optimizer = torch.optim.Adam(discriminator.parameters(), lr=4e-4, betas=(0.5, 0.999))
    criterion = nn.BCEWithLogitsLoss()

    for real, _ in torch.utils.data.DataLoader(labelled_pictures(64, 16), batch_size=8, shuffle=True):
        fake = generator(torch.randn(len(real), NOISE, 1, 1))
        discriminator.zero_grad()
        criterion(discriminator(real), torch.ones(len(real))).backward()
        criterion(discriminator(fake.detach()), torch.zeros(len(real))).backward()
        discriminator_optimizer.step()

        generator.zero_grad()
        criterion(discriminator(fake), torch.ones(len(real))).backward()
        generator_optimizer.step()
    print_digest([*generator.state_dict().values(), *discriminator.state_dict().values()])


if __name__ == "__main__":
    main()

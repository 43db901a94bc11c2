"""Encoders that the tests name in configs."""

import torch


class Mixed(torch.nn.Module):
    """It has all that could upset a copy: a buffer, a scalar, equal tensors, dropout and a count."""

    features_dim = 6

    def __init__(self, space):
        super().__init__()
        self.conv, self.norm = torch.nn.Conv2d(3, 2, 3), torch.nn.BatchNorm2d(2)
        self.gears, self.gain = torch.nn.Embedding(int(space["gear"].n), 4), torch.nn.Parameter(torch.tensor(1.0))  # fmt: skip
        self.dropout = torch.nn.Dropout()

    def forward(self, obs):
        seen = self.norm(self.conv(obs["eye"].permute(0, 3, 1, 2) / 255)).mean((2, 3))
        return self.gain * self.dropout(torch.cat([seen, self.gears(obs["gear"])], dim=1))


class Wrong(torch.nn.Flatten):
    features_dim = 7

    def __init__(self, space):
        super().__init__()


class Branching(torch.nn.Module):
    features_dim = 4

    def __init__(self, space):
        super().__init__()
        self.layer = torch.nn.Linear(16, 4)

    def forward(self, x):
        return self.layer((x / 255 if x.max() > 1 else x + 1).flatten(1))


class Counting(Branching):
    def forward(self, x):
        return self.layer(x.reshape(len(x), -1))


class Lazy(torch.nn.Sequential):
    features_dim = 4

    def __init__(self, space):
        super().__init__(torch.nn.LazyLinear(4))

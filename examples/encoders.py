"""An encoder of one's own."""

import gymnasium
import torch


class CentreOfColour(torch.nn.Module):
    """Where in the picture each of four learnt mixes of colour lies."""

    def __init__(self, observation_space: gymnasium.spaces.Box) -> None:
        super().__init__()
        height, width, colours = observation_space.shape
        self.mix, self.features_dim = torch.nn.Linear(colours, 4), 8
        sides = (torch.linspace(-2, 2, side) for side in (height, width))
        self.register_buffer("places", torch.cartesian_prod(*sides))

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        weights = self.mix(pictures.flatten(1, 2) / 16).softmax(dim=1)
        return (weights.transpose(1, 2) @ self.places).flatten(1)

"""Stable-Baselines3's DQN on the arcade games, for `applications.py`."""

import copy
import time

import gymnasium as gym
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn


class MinAtarNetwork(BaseFeaturesExtractor):
    """Young and Tian's (2019): 16 filters of 3×3, then 128 units."""

    def __init__(self, space: gym.Space) -> None:
        super().__init__(space, 128)
        self.layers = nn.Sequential(
            nn.Conv2d(space.shape[2], 16, 3), nn.ReLU(), nn.Flatten(), nn.Linear(16 * 8 * 8, 128), nn.ReLU()
        )

    def forward(self, planes: torch.Tensor) -> torch.Tensor:
        return self.layers(planes.permute(0, 3, 1, 2))


def on_minatar(name: str, seconds: float, seed: int) -> DQN:
    """The MinAtar paper's settings, but for SB3's own optimiser and its one update in four steps."""
    never = 10**9
    model = DQN(
        "MlpPolicy",
        gym.make(name),
        learning_rate=2.5e-4,
        buffer_size=100_000,
        learning_starts=5000,
        target_update_interval=1000,
        exploration_fraction=100_000 / never,
        exploration_final_eps=0.1,
        policy_kwargs={"features_extractor_class": MinAtarNetwork, "net_arch": []},
        seed=seed,
        device="cpu",
    )
    end = time.process_time() + seconds  # so that another process cannot take time from it
    return model.learn(never, callback=lambda *_: time.process_time() < end)


class Given(BaseFeaturesExtractor):
    """All but the last layer of a network that Bellmark is also given."""

    def __init__(self, space: gym.Space, layers: nn.Sequential) -> None:
        super().__init__(space, layers[-1].in_features)
        self.layers = copy.deepcopy(layers[:-1])

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        return self.layers(frames)


def on_atari(env: gym.Env, network: nn.Sequential, warmup: int) -> DQN:
    """Its settings for Atari: a batch of 32 after every four steps, and one-step targets."""
    extractor = {"features_extractor_class": Given, "features_extractor_kwargs": {"layers": network}, "net_arch": []}
    return DQN(
        "CnnPolicy",
        env,
        buffer_size=20_000,
        learning_starts=warmup,
        exploration_initial_eps=0.01,
        exploration_final_eps=0.01,
        policy_kwargs=extractor,
        seed=0,
        device="cpu",
    )

"""Environments that no learner was tuned on. Their steps are cheap, so they hide little of a learner's own cost."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.envs.toy_text.frozen_lake import generate_random_map


class Lift(gym.Env):
    """Fetch a passenger and take them to their floor. It has no table."""

    observation_space, action_space = spaces.MultiDiscrete([12, 12, 12, 2]), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        (self.floor, self.call, self.goal), self.aboard = self.np_random.integers(12, size=3).tolist(), 0
        return np.array([self.floor, self.call, self.goal, 0]), {}

    def step(self, action):
        done = action == 1 and self.aboard and self.floor == self.goal
        self.aboard |= action == 1 and self.floor == self.call
        if self.np_random.random() < 0.9:
            self.floor = min(max(self.floor + int(action) - 1, 0), 11)
        return np.array([self.floor, self.call, self.goal, self.aboard]), 20.0 if done else -1.0, bool(done), False, {}


class Thermostat(gym.Env):
    """Keep a room near its set point, with a heater that warms up slowly."""

    observation_space, action_space = spaces.Box(-1, 1, (3,), np.float32), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.room, self.heater, self.outside = self.np_random.uniform(-0.5, 0.5, 3).tolist()
        return np.array([self.room, self.heater, self.outside], np.float32), {}

    def step(self, action):
        self.heater += 0.2 * (int(action) - 1 - self.heater)
        self.room += 0.1 * (self.heater - self.room) + 0.05 * (self.outside - self.room)
        return np.array([self.room, self.heater, self.outside], np.float32), -abs(self.room), False, False, {}


def comfort(observation, action):
    room, heater, outside = observation
    ahead = room + 0.5 * heater + 0.2 * (action - 1) + 0.1 * outside
    return [1.0, abs(room), abs(ahead), ahead * ahead]


class Catch(gym.Env):
    """Move a bat under a falling ball, seen as an image of 48×48."""

    observation_space, action_space = spaces.Box(0, 255, (48, 48, 3), np.uint8), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.row, (self.column, self.bat) = 0, self.np_random.integers(12, size=2).tolist()
        return self.image(), {}

    def step(self, action):
        self.row, self.bat = self.row + 1, min(max(self.bat + int(action) - 1, 0), 11)
        return self.image(), float(self.row == 11 and self.bat == self.column), self.row == 11, False, {}

    def image(self):
        image = np.zeros((48, 48, 3), np.uint8)
        image[4 * self.row : 4 * self.row + 4, 4 * self.column : 4 * self.column + 4, 0] = 255
        image[44:, 4 * self.bat : 4 * self.bat + 4, 1] = 255
        return image


for simulator in (Lift, Thermostat, Catch):
    gym.register(f"{simulator.__name__}-v0", simulator, max_episode_steps=100)
for side in (5, 100):
    lake = {"desc": generate_random_map(side, 0.97, seed=7), "success_rate": 0.8}
    gym.register(f"Lake{side}-v0", "gymnasium.envs.toy_text:FrozenLakeEnv", max_episode_steps=8 * side, kwargs=lake)

LIFT, THERMOSTAT, CATCH, SMALL_LAKE, LARGE_LAKE = (
    f"jobs.simulators:{name}-v0" for name in ("Lift", "Thermostat", "Catch", "Lake5", "Lake100")
)

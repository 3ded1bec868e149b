"""A run's own experience as a log."""

from collections.abc import Hashable, Sequence

import numpy as np
import polars as pl

from bellmark.core.arrays import Ints
from bellmark.core.experience import Experience
from bellmark.formats.labels import as_column


def log_frame(experience: Experience, states: Sequence[Hashable], actions: Sequence[Hashable]) -> pl.DataFrame:
    ends = experience.terminated | experience.truncated
    episode: Ints = np.cumsum(ends) - ends
    state_names, action_names = as_column(states), as_column(actions)
    truncated = experience.truncated.copy()
    truncated[-1:] |= ~ends[-1:]  # the run stopped in the middle of an episode
    return pl.DataFrame(
        {
            "episode": episode,
            "step": np.arange(len(ends)) - episode.searchsorted(episode),
            "state": state_names.gather(experience.state),
            "action": action_names.gather(experience.action),
            "reward": experience.reward,
            "next_state": state_names.gather(experience.next_state),
            "terminated": experience.terminated,
            "truncated": truncated,
        }
    ).with_columns(pl.when(~pl.col("terminated")).then("next_state"))

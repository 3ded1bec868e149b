"""The mask that a learned policy is called with."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bellmark.core.arrays import Bools
from bellmark.core.errors import InputError
from bellmark.envs.actions import Actions


def required_mask(observation: Any, mask: Any) -> Any:
    """For a policy that was trained with masks: `mask`, or else the one in the observation."""
    if mask is not None:
        return mask
    if isinstance(observation, Mapping) and "action_mask" in observation:
        return observation["action_mask"]
    raise InputError(
        'This policy was trained with masks, so it needs one: policy(observation, info["action_mask"]).\n'
        "To learn a policy that needs none, train with masks=False."
    )


def allowed(actions: Actions, mask: Any) -> Bools:
    """Which positions the mask allows. There must be one to choose."""
    legal = actions.legal(mask)
    if not np.count_nonzero(legal):
        raise InputError("The mask allows no action.")
    return legal

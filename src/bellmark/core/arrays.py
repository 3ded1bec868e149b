"""Names for the array types in signatures."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Array = NDArray[Any]

State = dict[str, Any]
"""What a run folder can hold: nested dicts and lists whose leaves are arrays, numbers, text or None."""

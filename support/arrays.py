"""Short names for array types. Docstrings give the shapes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.floating[Any]]
type Complexes = NDArray[np.complexfloating[Any, Any]]
type Indices = NDArray[np.integer[Any]]
type States = NDArray[np.uint8]
"""A state index for each element of a surface, row by row, as seen from the front."""

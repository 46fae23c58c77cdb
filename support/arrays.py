"""Short names for array types. Docstrings give the shapes."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Complexes: TypeAlias = NDArray[np.complexfloating[Any, Any]]
Indices: TypeAlias = NDArray[np.integer[Any]]
States: TypeAlias = NDArray[np.uint8]
"""A state index for each element of a surface, row by row, as seen from the front."""

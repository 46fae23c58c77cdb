"""The search direction of limited-memory BFGS. SciPy's cannot be called from compiled code."""

from ..support.arrays import Floats
from .compiled import inner


@inner
def dot(first: Floats, second: Floats) -> float:
    total = 0.0
    for index in range(len(first)):
        total += first[index] * second[index]
    return total


@inner
def add_multiple(target: Floats, factor: float, vector: Floats) -> None:
    for index in range(len(target)):
        target[index] += factor * vector[index]


@inner
def descent_direction(
    gradient: Floats, moves: Floats, changes: Floats, scalars: Floats, stored: int, direction: Floats
) -> None:
    """Fill `direction` by the two-loop recursion (Nocedal and Wright, algorithm 7.4).

    `moves` and `changes` are rings that hold the latest of the `stored` steps and changes of gradient.
    Row 0 of `scalars` holds each pair's dot product; row 1 is scratch.
    """
    memory = len(moves)
    kept = min(stored, memory)
    for index in range(len(gradient)):
        direction[index] = -gradient[index]
    for age in range(kept):
        slot = (stored - 1 - age) % memory
        scalars[1, slot] = dot(moves[slot], direction) / scalars[0, slot]
        add_multiple(direction, -scalars[1, slot], changes[slot])
    newest = (stored - 1) % memory
    # With nothing stored, the first step has length 1.
    scale = (
        scalars[0, newest] / dot(changes[newest], changes[newest])
        if kept
        else dot(gradient, gradient) ** -0.5
    )
    add_multiple(direction, scale - 1, direction)
    for age in range(kept - 1, -1, -1):
        slot = (stored - 1 - age) % memory
        add_multiple(
            direction, scalars[1, slot] - dot(changes[slot], direction) / scalars[0, slot], moves[slot]
        )

"""Strategies by name: the built-in searches, and the user's own."""

from collections.abc import Callable
from functools import partial

from ..support.errors import InputError, suggestion
from ..support.user_code import blamed_on, load_callable, short_reference
from .bayes import Bayes
from .free_pattern import FreePattern
from .pursuit import Pursuit
from .searches import Greedy, Sweep
from .strategy import SiteKnowledge, Steps, Strategy

SEARCHES: dict[str, Callable[[SiteKnowledge], Strategy]] = {
    "bayes": Bayes,
    "pursuit": Pursuit,
    "sweep": Sweep,
    "columns": partial(Greedy, groups="columns"),
    "elements": partial(Greedy, groups="elements"),
    "greedy": Greedy,
    "free": FreePattern,
}


def find_strategy(name: str) -> Callable[[SiteKnowledge], Strategy]:
    """What makes the search `name`, or the user's `FILE.py:CLASS`, for a site."""
    if name in SEARCHES:
        return SEARCHES[name]
    if ":" not in name:
        raise InputError(f"{name!r} is no search and no FILE.py:CLASS; {suggestion(name, SEARCHES)}")
    return partial(_OwnStrategy, name, load_callable(name))


class _OwnStrategy(Strategy):
    """Stands between the user's class and the runner, so that a slip in the class gets a clear error."""

    def __init__(self, reference: str, own: Callable[..., object], site: SiteKnowledge) -> None:
        super().__init__(site)
        self._reference = reference
        with blamed_on(reference):
            made = own(site)
        if not isinstance(made, Strategy):
            raise InputError(f"{short_reference(reference)} must be a subclass of risfleet.Strategy")
        self._own = made

    def run(self, receivers: int) -> Steps:
        with blamed_on(self._reference):
            return (yield from self._own.run(receivers))

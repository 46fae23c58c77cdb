"""A controller's side of the protocol, with no I/O: a request goes in and its reply comes out."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..ps import messages as m
from ..ps.site_marks import DATA_CHANGED, marked
from ..ps.wire import ProtocolError, VersionError, decode_request, encode
from ..support.errors import InputError, RisfleetError
from .channel_data import ChannelFileData, SimulatedData
from .data_digest import data_digest
from .data_settings import Source
from .fair_trial import FairTrial
from .kept_models import KeptModels
from .labelled_data import LabelledData
from .learner import Learner
from .samples import SiteData
from .settings import Site
from .table_data import TableData

_SOURCES: dict[Source, Callable[[Site], SiteData]] = {
    "simulation": SimulatedData,
    "channels": ChannelFileData,
    "table": TableData,
    "features": LabelledData,
}


def open_data(site: Site) -> SiteData:
    """Read and check the site's files."""
    return _SOURCES[site.settings.source](site)


@dataclass(eq=False)
class _Holding:
    """The site's data as it was once read, and the samples made from it."""

    data: SiteData
    digest: str | None
    description: m.Description
    prepare: m.Prepare | None = None
    learner: Learner | None = None


class Controller:
    """With `reopen`, that function gives the data, anew whenever a server asks who the site is.

    A run under way goes on with the data that it began with. `takes_pieces` is for a link that may be slow.
    `midway` is called half way through a round's local steps.
    """

    def __init__(
        self,
        site: Site,
        models: KeptModels | None = None,
        *,
        reopen: Callable[[Site], SiteData] | None = None,
        takes_pieces: bool = False,
        midway: Callable[[], object] | None = None,
    ) -> None:
        self.site = site
        self.stop: m.Stop | None = None
        """Set once the server has ended this controller's part."""
        self._models = models
        self._reopen = reopen
        self._takes_pieces = takes_pieces
        self._midway = midway
        self._held = self._read(reopen or open_data)
        self._of_open_run: _Holding | None = None
        """What the last run was prepared with, until it ends."""

    @property
    def data(self) -> SiteData:
        return self._held.data

    def _read(self, opener: Callable[[Site], SiteData]) -> _Holding:
        digest, data = data_digest(self.site), opener(self.site)
        return _Holding(data, digest, data.description)  # That may run the user's code, which must fail here.

    def handle(self, payload: bytes, *, came_whole: bool = False) -> bytes | None:
        """The reply to a message, if it has one. A request that cannot be served gets a `Failure`.

        A server that sends a message whole although it was offered pieces knows only the protocol of 0.2.0.
        """
        exchange = 0
        try:
            exchange, request = decode_request(payload)
            with np.errstate(all="ignore"):  # The server reports a diverged model; NumPy need not.
                reply = self.answer(request)
            if came_whole and self._takes_pieces and isinstance(reply, m.Evaluation):
                baselines = {name: score.rounded() for name, score in reply.baselines.items()}
                reply = m.Evaluation(score=reply.score.rounded(), baselines=baselines)
        except VersionError as error:
            self.stop, reply = m.Stop(error=str(error)), m.Failure(error=str(error))
        except (ValueError, IndexError) as error:  # Such as a probe with a beam past this site's codebook.
            reply = m.Failure(error=f"the request does not fit this site: {error}"[:4096])
        except RisfleetError as error:
            if isinstance(error, ProtocolError):
                exchange = error.exchange or 0
            reply = m.Failure(error=str(error)[:4096], bad_input=isinstance(error, InputError))
        return None if reply is None else encode(exchange, reply)

    def answer(self, request: m.Request) -> m.Reply | None:
        match request:
            case m.Train():
                return self._prepared().train(request)
            case m.Measure():
                return self._prepared().measure(request)
            case m.Evaluate():
                evaluation = self._prepared().evaluate(request)
                if self._models:
                    trial = FairTrial(self.site, self.data, self._models.memory)
                    self._models.offer(request.model, trial, evaluation.score)
                return evaluation
            case m.Tune():
                return self._prepared().tune(request)
            case m.Survey():
                return self.data.survey(request)
            case m.Describe():
                return self._describe_anew()
            case m.Prepare():
                # After a lost connection the server prepares anew, and the samples are already made.
                held = self._of_open_run = self._held
                if held.prepare is None or encode(0, request) != encode(0, held.prepare):
                    held.learner = held.prepare = None  # Free the old samples before making the new.
                    held.learner, held.prepare = Learner(self.site, held.data, request, self._midway), request
                return m.Ready()
            case m.Stop():
                if DATA_CHANGED in (request.error or "") and self._of_open_run not in (None, self._held):
                    self._held = self._of_open_run or self._held
                    return self._description()
                self.stop = request
                if request.error is None:
                    self._of_open_run = None
        return None

    def _describe_anew(self) -> m.Description | None:
        digest = self._held.digest
        # Our own reader would find nothing new in the same files.
        if self._reopen and not (self._reopen is open_data and data_digest(self.site) == digest):
            try:
                self.site = replace(self.site)  # It caches the patterns beside the table.
                self._held = self._read(self._reopen)
            except RisfleetError as error:
                self.stop = m.Stop(error=str(error)[:4096])
                return None
        return self._description()

    def _description(self) -> m.Description:
        return marked(self._held.description, self._held.digest, self._takes_pieces)

    def _prepared(self) -> Learner:
        if self._held.learner is None:
            raise RisfleetError("the server must send `prepare` first")
        return self._held.learner

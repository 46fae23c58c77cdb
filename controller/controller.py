"""A controller's side of the protocol, with no I/O: a request goes in and its reply comes out."""

from collections.abc import Callable

import numpy as np

from ..ps import messages as m
from ..ps.wire import ProtocolError, VersionError, decode_request, encode
from ..support.errors import InputError, RisfleetError
from .channel_data import ChannelFileData, SimulatedData
from .kept_models import KeptModels
from .labelled_data import LabelledData
from .learner import Learner
from .model_trial import ModelTrial
from .samples import SiteData
from .settings import Site, Source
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


class Controller:
    def __init__(self, site: Site, models: KeptModels | None = None) -> None:
        self.site = site
        self.data = open_data(site)
        self._description = self.data.description  # It may run the user's code, which must fail here.
        self.stop: m.Stop | None = None
        """Set once the server has ended this controller's part."""
        self._models = models
        self._learner: Learner | None = None
        self._prepare: m.Prepare | None = None

    def handle(self, payload: bytes) -> bytes | None:
        """The reply to a message, if it has one. A request that cannot be served gets a `Failure`."""
        exchange = 0
        try:
            exchange, request = decode_request(payload)
            with np.errstate(all="ignore"):  # The server reports a diverged model; NumPy need not.
                reply = self.answer(request)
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
                    self._models.offer(request.model, ModelTrial(self.site, self.data), evaluation.score)
                return evaluation
            case m.Tune():
                return self._prepared().tune(request)
            case m.Survey():
                return self.data.survey(request)
            case m.Describe():
                return self._description
            case m.Prepare():
                # After a lost connection the server prepares anew, and the samples are already made.
                if self._prepare is None or encode(0, request) != encode(0, self._prepare):
                    self._learner = self._prepare = None  # Free the old samples before making the new.
                    self._learner, self._prepare = Learner(self.site, self.data, request), request
                return m.Ready()
            case m.Stop():
                self.stop = request
        return None

    def _prepared(self) -> Learner:
        if self._learner is None:
            raise RisfleetError("the server must send `prepare` first")
        return self._learner

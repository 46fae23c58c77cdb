"""`status`: a look at a live server."""

import time
from collections import Counter
from pathlib import Path

import zmq

from ...ps.access import STATUS_USER
from ...ps.client import ConnectionWatch, connect, make_socket
from ...ps.keys import read_credentials
from ...ps.status import Report, Status
from ...ps.wire import decode_report, encode
from ...support.errors import RisfleetError, printable

_SITES_SHOWN = 32


def fleet_status(url: str, *, keys: Path | str | None = None, timeout_s: float = 5.0) -> Report:
    """Ask a live server how its run and its sites are doing."""
    return decode_report(ask_server(url, encode(0, Status()), keys, timeout_s))[1]


def ask_server(url: str, query: bytes, keys: Path | str | None, timeout_s: float) -> bytes:
    """The answer to `query`, asked with the key for `status`."""
    access = read_credentials(None if keys is None else Path(keys), STATUS_USER)
    context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
    try:
        socket = make_socket(context, access, timeout_s)
        socket.probe_router = False
        watch = ConnectionWatch(socket, url, access)
        connect(socket, url)
        deadline_s = time.monotonic() + timeout_s
        while time.monotonic() < deadline_s:
            watch.check()
            if socket.poll(100, zmq.POLLOUT):
                socket.send(query, zmq.DONTWAIT)
                if socket.poll(min(1000, round(1000 * timeout_s))):
                    return socket.recv()
    finally:
        context.destroy(linger=0)
    raise RisfleetError(f"no answer from {url} in {timeout_s:g} s; check that `risfleet serve` runs there")


def status_text(report: Report) -> str:
    """A heading and a table. Of a large fleet it shows the sites that most need a look."""
    states = ", ".join(f"{n:,} {state}" for state, n in Counter(site.state for site in report.sites).items())
    sites = list(report.sites)
    if len(sites) > _SITES_SHOWN:
        sites.sort(key=lambda site: (site.state in ("ready", "working"), -site.refused, site.accuracy or 0))
    width = max(len(name) for name in ("site", *(site.name for site in sites)))
    lines = [
        f"{report.phase}: round {report.round} of {report.rounds}; sites: {states}",
        f"{'site':<{width}}  state    last round  refused    dual  accuracy",
    ]
    for site in sites[:_SITES_SHOWN]:
        dual = "-" if site.dual is None else f"{site.dual:.4f}"
        accuracy = "-" if site.accuracy is None else f"{site.accuracy:.1%}"
        counts = f"{site.last_round:>10}  {site.refused:>7}"
        lines.append(f"{site.name:<{width}}  {site.state:<7}  {counts}  {dual:>6}  {accuracy:>8}")
    if len(sites) > _SITES_SHOWN:
        lines.append(f"and {len(sites) - _SITES_SHOWN:,} more, which --json lists")
    return "\n".join(map(printable, lines))

"""`status` of an operating fleet: its figures, from the page or from the server's port, and their table."""

import json
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

from ..fleet.hosts.status import ask_server
from ..ps.wire import encode
from ..support.errors import InputError, RisfleetError, printable
from .messages import EXCHANGE, Look, decode_figures

DEFAULT_PORT = 8642
DEFAULT_PAGE = f"http://127.0.0.1:{DEFAULT_PORT}"
_SITES_SHOWN = 32
_MAX_BYTES = 100_000_000


def is_page(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def live_figures(url: str, *, keys: Path | str | None = None, timeout_s: float = 5.0) -> dict[str, Any]:
    """What /api/status serves. `url` is the page's, or the one that controllers connect to."""
    if not is_page(url):
        _, answer = decode_figures(ask_server(url, encode(EXCHANGE, Look()), keys, timeout_s))
        return dict(json.loads(answer.text))
    page = url.partition("#")[0].rstrip("/")
    try:
        with build_opener(ProxyHandler({})).open(f"{page}/api/status", timeout=timeout_s) as response:
            figures = dict(json.loads(response.read(_MAX_BYTES)))
        if "simulated_clock" not in figures:
            raise ValueError("that is another program's page")
    except (OSError, ValueError, TypeError, HTTPException) as error:
        raise RisfleetError(
            f"no figures from {page}: {getattr(error, 'reason', error)}; "
            "give --connect the address that `risfleet live` printed, or a server's tcp://HOST:PORT"
        ) from None
    return figures


def ask_page(link: str, path: str, timeout_s: float) -> None:
    """What a button on the page does. `link` is the one that `live` prints, with its token."""
    page, _, token = link.partition("#token=")
    request = Request(f"{page}api/{path}", method="POST", headers={"Authorization": f"Bearer {token}"})
    try:
        build_opener(ProxyHandler({})).open(request, timeout=timeout_s).close()
    except HTTPError as error:
        with error:
            raise InputError(error.read(_MAX_BYTES).decode()) from None
    except (OSError, HTTPException) as error:
        raise RisfleetError(f"no answer from {page}: {getattr(error, 'reason', error)}") from None


def figures_text(figures: dict[str, Any]) -> str:
    """A heading, a table and the alarms. Of a large fleet it shows the sites that most need a look."""
    sites = figures["sites"]
    healthy = sum(site["health"] == "ok" for site in sites)
    shown = sorted(sites, key=lambda site: site["health"] == "ok")[:_SITES_SHOWN]
    rows = [("site", "health", "activity", "power, dBm", "pattern", "beam, °", "model")]
    for site in shown:
        power_dbm, direction_deg = site["power_dbm"], site["direction_deg"]
        power = "-" if power_dbm is None else f"{power_dbm:.1f}"
        beam = "-" if direction_deg is None else "{:.0f}, {:.0f}".format(*direction_deg)
        rows.append(
            (
                site["name"],
                site["health"],
                site["activity"],
                power,
                site["pattern"] or "-",
                beam,
                site["model"],
            )
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    progress = f", round {figures['round']} of {figures['rounds']}" * (figures["phase"] == "training")
    lines = [f"{figures['phase']}{progress}; {healthy:,} of {len(sites):,} sites are healthy"]
    lines += ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]
    if len(sites) > len(shown):
        lines.append(f"and {len(sites) - len(shown):,} more, which --json lists")
    for site in shown:
        lines += [
            f"{site['name']}: {each['kind'].replace('_', ' ')}: {each['text']}" for each in site["alarms"]
        ]
    return "\n".join(map(printable, lines))

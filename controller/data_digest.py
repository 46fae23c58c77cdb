"""Knows a site's data by its content, wherever the files lie."""

import hashlib

from ..support.code_digest import code_digest
from ..support.files import file_digest
from .settings import Site


def data_digest(site: Site) -> str | None:
    """Of the site's files, and of the user's code that makes its samples. None if it has neither."""
    channel = site.radio.channel if site.settings.source == "simulation" else None
    parts = [code_digest(code) for code in (channel, site.observation.features) if code]
    parts += filter(None, map(file_digest, site.settings.input_files))
    return hashlib.sha256(b"".join(parts)).hexdigest() if parts else None

"""A fleet's CURVE keys, in ZeroMQ's certificate format, which CZMQ's `zcert_load` also reads.

A folder holds a public `.key` and a private `.key_secret` for `server`, `status` and each `site-NAME`.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import zmq

from ..support.errors import InputError
from ..support.files import check_file, write_atomically
from .access import STATUS_USER, Authenticator, Credentials

_MAX_FILE_BYTES = 100_000
_CERTIFICATE = 'metadata\n    format = "1"\ncurve\n    public-key = "{}"\n'


def make_keys(folder: Path, names: Sequence[str]) -> list[Path]:
    """Make the key pairs that `folder` lacks, and return their secret files. No secret is ever replaced."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from error
    made = []
    for owner in ("server", *map(_owner, (STATUS_USER, *names))):
        public_file, secret_file = folder / f"{owner}.key", folder / f"{owner}.key_secret"
        # A public key alone belongs to a secret that was moved to its own host.
        if public_file.exists():
            continue
        if not secret_file.exists():
            public, secret = zmq.curve_keypair()
            text = _CERTIFICATE.format(public.decode()) + f'    secret-key = "{secret.decode()}"\n'
            write_atomically(secret_file, text.encode(), private=True)
            made.append(secret_file)
        public = zmq.curve_public(_read_key(secret_file))
        write_atomically(public_file, _CERTIFICATE.format(public.decode()).encode(), private=True)
    return made


def read_authenticator(folder: Path, names: Sequence[str]) -> Authenticator:
    """The server's side: its own secret and each site's public key, and that of `status` if it is there."""
    secret_key = _read_key(folder / "server.key_secret")
    users: dict[bytes, str] = {}
    for name in (*names, *[STATUS_USER] * (folder / "status.key").exists()):
        path = folder / f"{_owner(name)}.key"
        if (other := users.setdefault(_read_key(path), name)) != name:
            raise InputError(f"{path} repeats {_owner(other)}.key, and a key is good for one site only")
    return Authenticator(users, secret_key)


def sites_with_keys(folder: Path) -> list[str]:
    return sorted(path.stem.removeprefix("site-") for path in folder.glob("site-*.key"))


def read_credentials(folder: Path | None, name: str) -> Credentials:
    """The side of site `name` or of `STATUS_USER`. With no folder it suits an open server."""
    if folder is None:
        return Credentials()
    return Credentials(
        secret_key=_read_key(folder / f"{_owner(name)}.key_secret"),
        server_key=_read_key(folder / "server.key"),
    )


def keys_for_one_run(names: Sequence[str]) -> tuple[Authenticator, list[Credentials]]:
    """Both sides, in memory only."""
    (server_key, server_secret), pairs = zmq.curve_keypair(), [zmq.curve_keypair() for _ in names]
    authenticator = Authenticator(
        {public: name for (public, _), name in zip(pairs, names, strict=True)}, server_secret
    )
    return authenticator, [Credentials(secret_key=secret, server_key=server_key) for _, secret in pairs]


def _owner(name: str) -> str:
    return "status" if name == STATUS_USER else f"site-{name}"


def _read_key(path: Path) -> bytes:
    from zmq.auth.certs import load_certificate

    is_secret = path.suffix == ".key_secret"
    try:
        check_file(path, _MAX_FILE_BYTES)
    except InputError as error:
        raise InputError(f"{error}; copy it from the folder that `risfleet keys` made") from None
    if is_secret and sys.platform != "win32" and path.stat().st_mode & 0o077:
        raise InputError(f"{path}: other users can read this secret key; run `chmod 600` on it")
    try:
        key = load_certificate(path)[is_secret] or b""
        zmq.curve_public(key)  # It takes any 40 characters of Z85, and nothing else.
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except ValueError, IndexError, zmq.ZMQError:
        raise InputError(f"{path}: not a key file; make keys with `risfleet keys`") from None
    return key

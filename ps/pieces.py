"""Large messages in pieces, so that each end sees a slow transfer as signs of life and not as silence."""

from collections.abc import Container

from .wire import MAX_MESSAGE_BYTES

PIECE_BYTES = 32 * 1024
_MORE, _LAST = b"more", b"last"


def _cut(payload: bytes) -> list[memoryview]:
    whole = memoryview(payload)
    return [whole[start : start + PIECE_BYTES] for start in range(0, len(payload), PIECE_BYTES)]


def request_frames(payload: bytes) -> list[memoryview | bytes]:
    """One message of several frames, each of which satisfies ZeroMQ's heartbeat. They join to `payload`."""
    return [b"", *_cut(payload)]


def reply_messages(payload: bytes) -> list[list[memoryview | bytes]]:
    """A message for each piece, since the server is handed a message only when all of it has come."""
    *first, last = _cut(payload)
    more: list[list[memoryview | bytes]] = [[_MORE, piece] for piece in first]
    return [*more, [_LAST, last]] if more else [[payload]]


class Assembly:
    """The replies that are arriving in pieces, one for each peer at most."""

    def __init__(self) -> None:
        self._arrived: dict[bytes, bytearray] = {}

    def add(self, peer: bytes, tag: bytes, piece: bytes) -> bytes | None:
        """The reply, once it is whole. One past the limit is cut short, and so is malformed."""
        arrived = self._arrived.setdefault(peer, bytearray())
        if len(arrived) + len(piece) <= MAX_MESSAGE_BYTES:
            arrived += piece
        return None if tag == _MORE else bytes(self._arrived.pop(peer))

    def forget(self, peer: bytes) -> None:
        self._arrived.pop(peer, None)

    def keep_only(self, peers: Container[bytes]) -> None:
        self._arrived = {peer: arrived for peer, arrived in self._arrived.items() if peer in peers}

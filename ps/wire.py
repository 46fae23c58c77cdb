"""Messages as bytes: a msgpack array of the protocol version, the exchange number and the message."""

from typing import get_args

import msgpack
from pydantic import ValidationError

from ..support.errors import RisfleetError
from ..support.settings import describe_problems
from .messages import Part, Reply, Request
from .status import Report

VERSION = 1
MAX_MESSAGE_BYTES = 256 * 2**20
MAX_ARRAY_ITEMS = 2**18
MAX_MAP_ITEMS = 64
MAX_CONTAINERS = 2**16
_SHORT_ARRAY_ITEMS = 16


class ProtocolError(RisfleetError):
    """The other end sent what the protocol does not allow."""

    def __init__(self, problem: str, exchange: int | None = None) -> None:
        super().__init__(problem)
        self.exchange = exchange
        """The message's exchange number, if that much could be read."""


class VersionError(ProtocolError):
    """The other end speaks another version of the protocol, so nothing more can be said."""


def encode(exchange: int, message: Part) -> bytes:
    """A reply carries the exchange number of its request."""
    return bytes(msgpack.packb((VERSION, exchange, message.model_dump(exclude_none=True))))


class Decoder[Message: Part]:
    def __init__(self, types: tuple[type[Message], ...]) -> None:
        self._types = {message_type.model_fields["kind"].default: message_type for message_type in types}

    def build(self) -> None:
        """Make the validators now, and not at the first message of each kind."""
        for message_type in self._types.values():
            message_type.model_rebuild()

    def __call__(self, payload: bytes) -> tuple[int, Message]:
        """The exchange number and the message, or a `ProtocolError` that says what is wrong."""
        match _unpack(payload):
            case (int(version), *_) if version != VERSION:
                raise VersionError(f"the two ends speak versions {version} and {VERSION} of the protocol", 0)
            case (int(), int(exchange), {"kind": str(kind)} as fields) if exchange >= 0:
                if kind not in self._types:
                    raise ProtocolError(f"unknown kind of message {kind!r:.40}", exchange)
                try:
                    return exchange, self._types[kind].model_validate(fields, strict=True)
                except ValidationError as error:
                    raise ProtocolError(f"bad {kind}: {describe_problems(error):.300}", exchange) from None
        raise ProtocolError("a message must be [version, exchange, map with a kind]")


def _unpack(payload: bytes) -> object:
    try:
        try:
            return _unpack_within(payload, _SHORT_ARRAY_ITEMS)  # As the messages of every round are.
        except ValueError:
            # Nested arrays that only claim to be long would each be given their memory before the hooks ran.
            scout = msgpack.Unpacker(max_buffer_size=len(payload))
            scout.feed(payload)
            scout.skip()
            return _unpack_within(payload, min(MAX_ARRAY_ITEMS, len(payload)))
    except (ValueError, TypeError, msgpack.OutOfData) as error:
        raise ProtocolError(f"not msgpack within the limits ({str(error) or 'malformed':.80})") from None


def _unpack_within(payload: bytes, array_items: int) -> object:
    containers = items = 0

    # One byte can stand for a whole object in memory, so the size of a message alone bounds nothing.
    def count(container: tuple[object, ...] | dict[str, object]) -> object:
        nonlocal containers, items
        containers, items = containers + 1, items + len(container)
        if containers > MAX_CONTAINERS or items > 4 * MAX_ARRAY_ITEMS:
            raise ValueError("too many items")
        return container

    return msgpack.unpackb(
        payload,
        use_list=False,
        max_array_len=array_items,
        max_map_len=MAX_MAP_ITEMS,
        max_ext_len=0,
        list_hook=count,
        object_hook=count,
    )


decode_request: Decoder[Request] = Decoder(get_args(Request.__value__))
decode_reply: Decoder[Reply] = Decoder(get_args(Reply.__value__))
decode_report: Decoder[Report] = Decoder((Report,))

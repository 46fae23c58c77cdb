"""risfleet's firmware in Python, for users without a toolchain. It answers as firmware/core does."""

from collections.abc import Callable, Generator
from typing import Any

import cbor2
import numpy as np

from ..hil.smp_protocol import Code, Command, Deframer, Message, model_id
from ..models.features import MAX_READINGS
from ..models.image import ADAPTIVE_FORMAT, FORMAT, Image, SurfaceShape
from ..models.integer import Ranking
from ..steering.integer_search import integer_search
from ..support.arrays import Indices, States
from .device import Reply
from .flash_file import FlashFile
from .smp_slots import Refusal, SlotPair, Stored

REQUEST_BYTES = 2112
_DATA_BYTES = 512
_LONGEST_LINE_BYTES = 2 * REQUEST_BYTES

type Fields = dict[str, Any]


def _get[T](request: Fields, key: str, kind: type[T]) -> T | None:
    """A value of another type, or a negative number, counts as absent."""
    value = request.get(key)
    return value if type(value) is kind and not (isinstance(value, int) and value < 0) else None


def _parse(body: bytes | None) -> Fields:
    try:
        request = None if body is None else cbor2.loads(body or b"\xa0")
    except cbor2.CBORDecodeError:
        request = None
    flat = isinstance(request, dict) and all(
        isinstance(key, str)
        and (isinstance(value, bytes | str | None) or (isinstance(value, int) and -(2**32) <= value < 2**32))
        for key, value in request.items()
    )
    if not flat:
        raise Refusal(Code.INVALID, "malformed request")
    return dict(request or {})


class _Search:
    """After `count` readings, `row` is to be read next, or is the choice if `done`."""

    def __init__(self, image: Image, checks: int) -> None:
        if image.network.feature_table is None or image.surface is None:
            raise Refusal(Code.NOT_SUPPORTED, "the model lacks probes or patterns")
        probes, classes = image.network.sizes[0], image.network.sizes[-1]
        listed = len(image.patterns) // image.surface.pattern_bytes
        if not image.plan and not (probes + checks <= MAX_READINGS and listed == classes + probes < 2**16):
            raise Refusal(Code.NOT_SUPPORTED, f"a search takes {MAX_READINGS} readings at most")
        self._steps: Generator[int, int, int] = integer_search(image, checks)
        self.count, self.row, self.done = 0, next(self._steps), False

    def take(self, reading_cdbm: int) -> None:
        self.count += 1
        try:
            self.row = self._steps.send(reading_cdbm)
        except StopIteration as end:
            self.row, self.done = end.value, True


class EmulatedSmpBoard:
    """A `Device` whose flash is `flash`."""

    def __init__(self, flash: FlashFile) -> None:
        self._flash = flash
        handlers: dict[Command, Callable[[Fields], Fields]] = {
            Command.ECHO: self._echo,
            Command.READ_ECHO: self._echo,
            Command.RESET: self._reset,
            Command.BUFFER_SIZES: lambda _: {"buf_size": REQUEST_BYTES, "buf_count": 1},
            Command.READ_STATE: lambda _: {"images": self._slots.states()},
            Command.WRITE_STATE: self._write_state,
            Command.UPLOAD: self._upload,
            Command.ERASE: self._erase,
            Command.INFO: self._info,
            Command.READ_PATTERN: lambda _: {"states": self._pattern},
            Command.WRITE_PATTERN: self._write_pattern,
            Command.INFER: self._infer,
            Command.DECIDE: self._decide,
            Command.READ_IMAGE: self._read_image,
            Command.STEER: self._steer,
        }
        self._handlers = {command.value: handler for command, handler in handlers.items()}
        self.restart()

    def restart(self) -> Reply:
        self._slots = SlotPair(self._flash)
        self._deframer, self._line = Deframer(REQUEST_BYTES), b""
        self._pattern = bytes(self.surface.pattern_bytes)
        self._search: _Search | None = None
        return Reply()

    def receive(self, data: bytes) -> Reply:
        *lines, unfinished = (self._line + data).split(b"\n")
        self._line = unfinished[-_LONGEST_LINE_BYTES:]
        messages = filter(None, map(self._deframer.take_line, lines))
        return Reply(b"".join(self._answer(message) for message in messages if message.is_request))

    @property
    def surface(self) -> SurfaceShape:
        running = self._slots.running
        return (running and running.image.surface) or self._flash.surface

    @property
    def states(self) -> States:
        """The pattern in force, row by row."""
        return self.surface.unpack(self._pattern)

    def _answer(self, message: Message) -> bytes:
        try:
            if message.version > 1:
                raise Refusal(Code.NOT_SUPPORTED, "unknown SMP version")
            request = _parse(message.body)
            if (handler := self._handlers.get(message[:3])) is None:
                raise Refusal(Code.NOT_SUPPORTED, "unknown command")
            reply = handler(request)
        except Refusal as refusal:
            reply = refusal.reply
        return message.reply(cbor2.dumps(reply)).encode()

    def _echo(self, request: Fields) -> Fields:
        if (text := _get(request, "d", str)) is None or len(text.encode()) > _DATA_BYTES:
            raise Refusal(Code.INVALID, "echo takes up to 512 bytes of text")
        return {"r": text}

    def _reset(self, _: Fields) -> Fields:
        self._slots.reset()
        self._pattern, self._search = bytes(self.surface.pattern_bytes), None
        return {}

    def _write_state(self, request: Fields) -> Fields:
        self._slots.mark(
            _get(request, "hash", bytes), request.get("confirm") is True, request.get("again") is True
        )
        return {"images": self._slots.states()}

    def _upload(self, request: Fields) -> Fields:
        offset, data, name = (
            _get(request, "off", int),
            _get(request, "data", bytes),
            _get(request, "sha", bytes),
        )
        if offset is None or data is None:
            raise Refusal(Code.INVALID, "an upload needs off and data")
        name = name if name and len(name) <= 32 else b""
        return {"off": self._slots.upload(offset, data, _get(request, "len", int), name)}

    def _erase(self, request: Fields) -> Fields:
        if _get(request, "slot", int) not in (None, 1):
            raise Refusal(Code.INVALID, "only slot 1 can be erased")
        self._slots.erase_spare()
        return {}

    def _info(self, _: Fields) -> Fields:
        return {
            "risfleet": FORMAT,
            "image_format": ADAPTIVE_FORMAT,
            "board": "risfleet emulator",
            **self.surface._asdict(),
            "any_surface": self._flash.any_surface,
            "image_bytes": self._slots.capacity,
            "request_bytes": REQUEST_BYTES,
        }

    def _named_model(self, request: Fields) -> Stored:
        if (running := self._slots.running) is None or _get(request, "id", int) != model_id(running.hash):
            raise Refusal(Code.BAD_STATE, "that model is not running")
        return running

    def _write_pattern(self, request: Fields) -> Fields:
        if (index := _get(request, "index", int)) is not None:
            if not (pattern := self._named_model(request).image.pattern(index)):
                raise Refusal(Code.NOT_FOUND, "the model has no such pattern")
        elif len(pattern := _get(request, "states", bytes) or b"") != self.surface.pattern_bytes:
            raise Refusal(Code.INVALID, "the pattern does not fit the surface")
        self._pattern = pattern
        return {}

    def _inputs(self, request: Fields, model: Stored) -> Indices:
        if len(inputs := _get(request, "x", bytes) or b"") != 2 * model.image.network.sizes[0]:
            raise Refusal(Code.INVALID, "wrong number of inputs")
        return np.frombuffer(inputs, "<i2")[None]

    def _ranking(self, request: Fields, scores: Indices) -> Fields:
        top = _get(request, "top", int)
        return dict(zip(("top", "scores", "sum"), Ranking.of(scores, 1 if top is None else top), strict=True))

    def _infer(self, request: Fields) -> Fields:
        model = self._named_model(request)
        return self._ranking(request, model.image.network.scores(self._inputs(request, model))[0])

    def _decide(self, request: Fields) -> Fields:
        model = self._named_model(request)
        readings_cdbm, network = self._inputs(request, model), model.image.network
        if network.feature_table is None or model.image.surface is None or model.image.plan:
            raise Refusal(Code.NOT_SUPPORTED, "the model lacks fixed probes or patterns")
        scores = network.scores(network.feature_table.levels(readings_cdbm))[0]
        self._pattern = model.image.pattern(int(scores.argmax()))
        return self._ranking(request, scores)

    def _steer(self, request: Fields) -> Fields:
        image = self._named_model(request).image
        count, reading = _get(request, "n", int), _get(request, "x", bytes) or b""
        if count is None or (count and len(reading) != 2):
            raise Refusal(Code.INVALID, "steering needs n and one reading")
        if not count:
            self._search = _Search(image, _get(request, "checks", int) or 0)
        if (search := self._search) and not search.done and count == search.count + 1:
            search.take(int.from_bytes(reading, "little", signed=True))
        if not search or count != search.count:
            raise Refusal(Code.BAD_STATE, "no search is at that reading")
        self._pattern = image.pattern(search.row)
        return {"index": search.row, "done": search.done}

    def _read_image(self, request: Fields) -> Fields:
        content, offset = self._named_model(request).content, _get(request, "off", int)
        if offset is None or offset >= len(content):
            raise Refusal(Code.INVALID, "offset outside the image")
        return {"data": content[offset : offset + _DATA_BYTES]}

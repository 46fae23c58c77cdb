import ctypes
import hashlib
import subprocess
import time
from contextlib import ExitStack
from functools import partial
from itertools import count, pairwise
from pathlib import Path

import cbor2
import numpy as np
import pytest

from risfleet.firmware.build import CORE, PORTS, build_firmware
from risfleet.firmware_sim.device import Reply
from risfleet.firmware_sim.emulator import Emulator
from risfleet.firmware_sim.faults import Faults
from risfleet.firmware_sim.flash_file import FlashFile
from risfleet.firmware_sim.qemu_board import Mps2Board
from risfleet.firmware_sim.smp_board import EmulatedSmpBoard
from risfleet.hil.smp_protocol import Command, Deframer, Message, model_id
from risfleet.models.card import ModelCard, SitePatterns
from risfleet.models.export import export_onnx
from risfleet.models.features import ProbeFeatures
from risfleet.models.image import Image, SurfaceShape, image_hash
from risfleet.models.integer import BIAS_MAX, LEVEL_MAX, FeatureTable, IntegerLayer, IntegerNetwork
from risfleet.models.mlp import Mlp
from risfleet.support.probe import Probe

HOST_PORT = Path(__file__).with_name("host_port.c")
STRICT_C = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Werror"]


@pytest.fixture(scope="session")
def kept_build(request):
    """Calls `build(folder)`, unless an earlier run did with the same sources, compiler and options."""
    sources = [*CORE.iterdir(), *PORTS.iterdir(), CORE.with_name("build.py"), HOST_PORT, Path(__file__)]

    def kept(build, compiler, *options):
        files = sorted([*sources, *(each for each in options if isinstance(each, Path))])
        given = subprocess.check_output([compiler, "--version"]), options, [*map(Path.read_bytes, files)]
        folder = request.config.cache.mkdir(f"build-{hashlib.sha256(repr(given).encode()).hexdigest()[:16]}")
        if not (result := folder / "result").exists():
            build(folder).replace(result)
        return result

    return kept


@pytest.fixture(scope="session")
def build_for_host(tool, kept_build):
    def build(flags, folder):
        command = [tool("gcc"), *STRICT_C, *flags, "-I", CORE, *CORE.glob("*.c"), HOST_PORT]
        subprocess.run([*command, "-o", folder / "core"], check=True)
        return folder / "core"

    return lambda *flags: kept_build(partial(build, flags), tool("gcc"), flags)


@pytest.fixture(scope="session")
def build_for_qemu(tool, kept_build):
    compiler = tool("arm-none-eabi-gcc")
    tool("qemu-system-arm")

    def build(port, **how):
        files = [port, port.with_suffix(".ld")] if isinstance(port, Path) else [port]
        return kept_build(partial(build_firmware, port, flags=STRICT_C, **how), compiler, *files, how)

    return build


@pytest.fixture(scope="session")
def host_library(build_for_host):
    library = ctypes.CDLL(build_for_host("-O2", "-shared", "-fPIC"))
    library.exchange.restype = ctypes.c_char_p
    return library


@pytest.fixture(scope="session")
def mps2_firmware(build_for_qemu):
    return build_for_qemu("mps2-an386")


class HostCore:
    """The C core in this process, as a `Device`. There is one core, so use one at a time."""

    def __init__(self, library, flash):
        self._library, self._flash = library, flash
        self._memory = (ctypes.c_char * (2 * flash.slot_bytes))()
        self._erase = ctypes.CFUNCTYPE(None, ctypes.c_uint)(self._on_erase)
        self._program = ctypes.CFUNCTYPE(None, ctypes.c_uint, ctypes.c_uint32, ctypes.c_void_p)(
            self._on_program
        )
        self.restart()

    def _mirror(self, slot, offset, size):
        start = slot * self._flash.slot_bytes + offset
        ctypes.memmove(ctypes.byref(self._memory, start), self._flash.read(slot, offset, size), size)

    def _on_erase(self, slot):
        self._flash.erase(slot)
        self._mirror(slot, 0, self._flash.slot_bytes)

    def _on_program(self, slot, offset, word):
        self._flash.program(slot, offset, ctypes.string_at(word, 8))
        self._mirror(slot, offset, 8)

    def restart(self):
        for slot in (0, 1):
            self._mirror(slot, 0, self._flash.slot_bytes)
        surface = (ctypes.c_uint16 * 4)(*self._flash.surface, self._flash.any_surface)
        self._library.power_up(self._memory, self._flash.slot_bytes, surface, self._erase, self._program)
        return Reply()

    def receive(self, data):
        return Reply(self._library.exchange(data, len(data)))


class Client:
    """Talks to a device directly, with no port and no retries."""

    def __init__(self, device):
        self.device = device

    @staticmethod
    def frame(command, **fields):
        return Message(*command.value, 0, cbor2.dumps(fields)).encode()

    def ask(self, command, **fields):
        received, deadline = self.device.receive(self.frame(command, **fields)).data, time.monotonic() + 30
        while not (replies := list(filter(None, map(Deframer(4096).take_line, received.split(b"\n")[:-1])))):
            assert time.monotonic() < deadline
            time.sleep(0.0005)
            received += self.device.poll()
        return cbor2.loads(replies[0].body)

    @staticmethod
    def upload_steps(content, chunk=1021):
        first = {"len": len(content), "sha": hashlib.sha256(content).digest()}
        return [
            (Command.UPLOAD, {"off": at, "data": content[at : at + chunk], **({} if at else first)})
            for at in range(0, len(content), chunk)
        ]

    @classmethod
    def update_steps(cls, content, chunk=1021):
        trial = [(Command.WRITE_STATE, {"hash": image_hash(content)}), (Command.RESET, {})]
        return [*cls.upload_steps(content, chunk), *trial, (Command.WRITE_STATE, {"confirm": True})]

    def install(self, content):
        """Returns the model's id."""
        for command, fields in self.update_steps(content):
            assert "rc" not in self.ask(command, **fields)
        return model_id(image_hash(content))

    def running(self):
        return next((slot for slot in self.ask(Command.READ_STATE)["images"] if slot["active"]), None)


@pytest.fixture(scope="session")
def client_type():
    return Client


@pytest.fixture
def closing():
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def make_device(request, closing):
    """A board of the kind "python", "c" (the core built for the host) or "qemu"."""

    def make(kind, flash=None):
        flash = flash or closing(FlashFile())
        if kind == "c":
            return HostCore(request.getfixturevalue("host_library"), flash)
        if kind == "qemu":
            return closing(Mps2Board(request.getfixturevalue("mps2_firmware"), flash))
        return EmulatedSmpBoard(flash)

    return make


@pytest.fixture
def connect(make_device):
    return lambda kind, flash=None: Client(make_device(kind, flash))


@pytest.fixture
def serve(closing, tmp_path):
    """Puts a device on a pty, or on a TCP port, and returns the emulator."""
    numbers = count()

    def start(device, tcp=False, **faults):
        link = None if tcp else tmp_path / f"board-{next(numbers)}"
        return closing(Emulator(device, link=link, faults=Faults(**faults)))

    return start


@pytest.fixture(scope="session")
def random_image():
    """Integers drawn over their whole ranges, as no quantiser would, with any mix of activations."""

    def make(sizes, seed=0, tables=(), extreme=False, surface=SurfaceShape(3, 5, 3)):  # noqa: B008
        rng = np.random.default_rng(seed)
        layers = []
        for depth, (inputs, outputs) in enumerate(pairwise(sizes)):
            weights = rng.integers(-128, 128, (inputs, outputs))
            bias = rng.integers(-100_000, 100_000, outputs)
            multipliers = rng.integers(0, 2**32 // (40 * inputs**0.5), outputs)
            if extreme:
                weights[:, :2], bias[:2], multipliers[:2] = [127, -127], [BIAS_MAX, -BIAS_MAX], 2**31 - 1
            table = rng.integers(-LEVEL_MAX, LEVEL_MAX + 1, 257) if depth in tables else None
            layers.append(IntegerLayer(weights, bias, multipliers, table))
        features = FeatureTable(int(rng.integers(1, 10_000)), rng.integers(-LEVEL_MAX, LEVEL_MAX + 1, 257))
        states = rng.integers(
            2**surface.bits, size=(sizes[-1] + 2, surface.rows * surface.columns), dtype=np.uint8
        )
        return Image(
            IntegerNetwork(tuple(layers), features), b"", surface, b"".join(map(surface.pack, states))
        )

    return make


@pytest.fixture
def site_model(tmp_path):
    """Writes a site's model, with random weights and patterns, and returns its path and card."""

    def write(seed=0, sizes=(8, 24, 16, 20), surface=(4, 6, 4)):
        rng, network = np.random.default_rng(seed), Mlp(sizes)
        probes = tuple(map(Probe.single, range(sizes[0])))
        states = rng.integers(
            surface[2], size=(sizes[-1] + sizes[0], surface[0] * surface[1]), dtype=np.uint8
        )
        card = ModelCard(
            features=ProbeFeatures(probes=probes, checks=3, floor_db=30, scale=4, offset=0.4),
            pattern_names=tuple(map(str, range(sizes[-1]))),
            patterns=SitePatterns.of(*surface, states),
        )
        path = tmp_path / f"site-{seed}.onnx"
        path.write_bytes(export_onnx(network, network.initial_weights(rng), card))
        return path, card

    return write

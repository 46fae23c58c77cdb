"""A board that steers by itself follows the host's strategies to the bit."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from risfleet.firmware_sim.flash_file import FlashFile
from risfleet.firmware_sim.qemu_board import Mps2Board
from risfleet.hil.flashing import flash, install
from risfleet.hil.on_board import steer_on_board
from risfleet.hil.smp_board import SmpBoard
from risfleet.hil.smp_protocol import Code, Command
from risfleet.models.conversion import convert
from risfleet.models.image import Image, SearchPlan, SurfaceShape
from risfleet.models.integer import IntegerNetwork
from risfleet.models.runtime import Classifier
from risfleet.steering.integer_search import integer_search
from risfleet.steering.model_choice import model_strategy
from risfleet.steering.runner import RecordedSweeps, run_strategy
from risfleet.support.errors import HardwareError, InputError

FORMATS = Path(__file__).parents[1] / "formats"
ADAPTIVE = FORMATS / "2" / "adaptive.onnx"


def adaptive_image(random_image, classes, opening, max_readings, stop_bias=0, seed=0):
    """With three probes."""
    image = random_image((classes + 4, 18, classes + 4), seed)
    last = image.network.layers[-1]
    last.bias[-1] += stop_bias
    last.bias[classes:-1] += 3_000_000
    patterns = image.patterns[: (classes + 3) * image.surface.pattern_bytes]
    return replace(image, patterns=patterns, plan=SearchPlan(classes, opening, max_readings))


def fixed_image(random_image, classes=9):
    """With two probes, of which the first is pattern 3."""
    image = random_image((2, 12, classes))
    size = image.surface.pattern_bytes
    return replace(
        image, patterns=image.patterns[: classes * size] + image.pattern(3) + image.patterns[-size:]
    )


def on_host(image, checks, sweep_cdbm):
    search, rows = integer_search(image, checks), []
    try:
        rows.append(next(search))
        while True:
            rows.append(search.send(int(sweep_cdbm[rows[-1]])))
    except StopIteration as end:
        return [*rows, end.value]


def on_board(client, image, model, checks, sweep_cdbm):
    replies = [client.ask(Command.STEER, id=model, n=0, checks=checks)]
    while not replies[-1]["done"]:
        reading = sweep_cdbm[replies[-1]["index"]].astype("<i2").tobytes()
        replies.append(client.ask(Command.STEER, id=model, n=len(replies), x=reading))
    assert client.ask(Command.READ_PATTERN)["states"] == image.pattern(replies[-1]["index"])
    return [reply["index"] for reply in replies]


@pytest.mark.parametrize(("kind", "searches"), [("python", 4), ("c", 40), ("qemu", 3)])
def test_every_step_is_the_hosts(connect, random_image, kind, searches):
    client, rng, lengths = connect(kind), np.random.default_rng(0), set()
    cases = [
        (adaptive_image(random_image, 21, (21, 22), 12, 3_000_000), 0),
        (adaptive_image(random_image, 10, (7, 2, 11), 13, -(2**29)), 0),
        (adaptive_image(random_image, 10, (10,), 3, 2**29), 0),
        *((fixed_image(random_image), checks) for checks in (0, 3, 20)),
    ]
    for number, (image, checks) in enumerate(cases):
        image = replace(image, notes=bytes([number]))
        model = client.install(image.encode())
        for search in range(searches):
            low, high = [(-7000, -4000), (-32768, 32768), (-5001, -4999)][search % 3]
            sweep_cdbm = rng.integers(low, high, 24)
            rows = on_host(image, checks, sweep_cdbm)
            assert on_board(client, image, model, checks, sweep_cdbm) == rows
            assert rows[-1] < (image.plan.pattern_count if image.plan else 9)
            lengths.add(len(rows) - 1)
    assert lengths >= {2, 5, 10, 13}


@pytest.mark.parametrize("kind", ["python", "c"])
def test_a_repeat_changes_nothing_and_a_reset_ends_the_search(connect, random_image, kind):
    client = connect(kind)
    model = client.install(adaptive_image(random_image, 21, (21, 22, 4), 12).encode())

    def steer(count, **fields):
        return client.ask(Command.STEER, id=model, n=count, **{"x": b"\0\1"} | fields)

    assert steer(1)["rc"] == Code.BAD_STATE
    assert [steer(count)["index"] for count in (0, 1, 1, 2)] == [21, 22, 22, 4]
    assert [steer(4)["rc"], steer(1)["rc"], steer(3, x=b"1")["rc"]] == [Code.BAD_STATE] * 2 + [Code.INVALID]
    assert client.ask(Command.DECIDE, id=model, x=bytes(50))["rc"] == Code.NOT_SUPPORTED
    client.ask(Command.RESET)
    assert steer(3)["rc"] == Code.BAD_STATE
    model = client.install(fixed_image(random_image).encode())
    assert [steer(0, checks=checks).get("rc") for checks in (126, 127, 2**32 - 1)] == [None, 8, 8]


@pytest.mark.parametrize("kind", ["python", "c"])
def test_a_plan_that_could_lead_astray_is_refused(connect, random_image, kind):
    client, good = connect(kind), adaptive_image(random_image, 200, (1,), 5)
    unsound = [
        replace(good, plan=SearchPlan(200, opening, most))
        for opening, most in [((), 5), ((203,), 5), ((1,), 1), ((1,), 129)]
    ]
    for image in [*unsound, replace(good, network=IntegerNetwork(good.network.layers))]:
        replies = [client.ask(command, **fields) for command, fields in client.upload_steps(image.encode())]
        assert "rc" in replies[-1]
    client.install(good.encode())


class Room:
    """A meter that sees which of the model's patterns the device shows."""

    def __init__(self, device, listed, sweep_dbm, restart_at=None):
        self.device, self.listed, self.sweep_dbm, self.restart_at, self.count = (
            device,
            listed,
            sweep_dbm,
            restart_at,
            0,
        )

    def read_dbm(self):
        self.count += 1
        if self.count == self.restart_at:
            self.device.restart()
            return 0.0
        return self.sweep_dbm[(self.listed == self.device.states).all(axis=1).argmax()]


@pytest.mark.parametrize("kind", ["python", "qemu"])
def test_a_flashed_board_steers_as_its_onnx_file_does(request, make_device, closing, serve, site_model, kind):
    for path in (ADAPTIVE, site_model(surface=(4, 8, 4))[0]):
        model, conversion = Classifier.load(path), convert(path)
        file = closing(FlashFile(surface=SurfaceShape(4, 8, 2)))
        device = (
            closing(Mps2Board(request.getfixturevalue("mps2_firmware"), file))
            if kind == "qemu"
            else make_device(kind, file)
        )
        listed, classes = model.card.patterns.states, len(model.card.pattern_names)
        waves = 1j ** listed.astype(int)
        sweeps_dbm = 20 * np.log10(np.abs(waves[2:classes:4].conj() @ waves.T) + 1) - 80
        wanted = run_strategy(model_strategy(model), RecordedSweeps(sweeps_dbm))
        with SmpBoard(serve(device).port) as board:
            install(board, conversion)
            for sweep_dbm, pattern, readings in zip(
                sweeps_dbm, wanted.choice.rows, wanted.readings, strict=True
            ):
                if path == ADAPTIVE:
                    found = steer_on_board([board], Room(device, listed, sweep_dbm + 20))
                    assert (found.pattern, found.readings) == (pattern, readings)
                else:  # Its random patterns for probes are not the beams that its card names.
                    found = steer_on_board([board], Room(device, listed, sweep_dbm))
                    assert found.readings == 8 + 3
                assert (device.states == listed[found.pattern]).all()


def test_a_reset_during_a_search_starts_it_again(make_device, serve):
    device, listed = make_device("python"), Classifier.load(ADAPTIVE).card.patterns.states
    sweep_dbm = np.random.default_rng(0).uniform(-70, -40, len(listed))
    with SmpBoard(serve(device).port) as board:
        install(board, convert(ADAPTIVE))
        calm, shaken = (steer_on_board([board], Room(device, listed, sweep_dbm, at)) for at in (None, 2))
    assert shaken == replace(calm, readings=calm.readings + 2)


def test_what_cannot_steer_says_why(make_device, serve):
    port = serve(make_device("python")).port
    conversion = convert(ADAPTIVE)
    flash(replace(conversion, image=replace(conversion.image, surface=None, patterns=b"")), port)
    with SmpBoard(port) as board:
        with pytest.raises(InputError, match="flash a site's model"):
            steer_on_board([board], None)
        board.image_format = 1
        for attempt in (lambda: steer_on_board([board], None), lambda: install(board, conversion)):
            with pytest.raises(HardwareError, match="firmware is too old"):
                attempt()


@pytest.mark.parametrize("kind", ["python", "c"])
def test_a_stored_adaptive_image_still_runs(connect, kind):
    content, client = (FORMATS / "2" / "adaptive.bin").read_bytes(), connect(kind)
    image, sweep_cdbm = Image.decode(content), np.arange(30) * 37 % 11 * -200
    assert image.encode() == content
    assert on_board(client, image, client.install(content), 0, sweep_cdbm) == on_host(image, 0, sweep_cdbm)

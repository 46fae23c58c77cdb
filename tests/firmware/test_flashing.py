"""`flash` and the driver, over real ptys and sockets."""

import numpy as np
import pytest

from risfleet.firmware_sim.device import Reply
from risfleet.firmware_sim.flash_file import FlashFile
from risfleet.firmware_sim.opensourceris import EmulatedOpenSourceRis
from risfleet.firmware_sim.smp_board import EmulatedSmpBoard
from risfleet.hil.flashing import Flashed, flash, flash_all, mounted
from risfleet.hil.settings import BoardSettings
from risfleet.hil.smp_board import Slot, SmpBoard
from risfleet.hil.smp_protocol import Command, Deframer
from risfleet.hil.surface import BoardSurface
from risfleet.models.conversion import convert
from risfleet.models.image import SurfaceShape, image_hash
from risfleet.models.mounting import Mounting
from risfleet.models.runtime import Classifier
from risfleet.support.errors import HardwareError, InputError


def assert_confirmed(port, conversion):
    with SmpBoard(port) as board:
        assert board.slots().running == Slot(image_hash(conversion.image.encode()), confirmed=True)


@pytest.mark.parametrize("kind", ["python", "qemu"])
def test_a_flashed_board_decides_as_the_float_model_does(make_device, serve, site_model, kind):
    (path, card), port = site_model(), serve(make_device(kind)).port
    flash(convert(path), port)
    readings_dbm = np.random.default_rng(0).uniform(-80, -40, (50, 8))
    wanted = Classifier.load(path).scores(card.features.make(readings_dbm)).argmax(axis=1)
    with SmpBoard(port) as board:
        model = board.model()
        guesses = [board.decide(model, readings, model.notes.checks).guesses for readings in readings_dbm]
        assert np.mean(np.array(guesses)[:, 0] == wanted) >= 0.96
        assert np.array_equal(board.read_pattern(), card.codebook[guesses[-1][0]])
        board.set_stored_pattern(model, model.notes.classes + 5)
        assert np.array_equal(board.read_pattern(), card.probe_patterns[5])


def test_flashing_keeps_the_pattern_and_skips_an_image_already_held(make_device, serve, site_model):
    port, states = serve(make_device("python")).port, np.arange(24, dtype=np.uint8) % 4
    first, second = convert(site_model(0)[0]), convert(site_model(1)[0])
    flash(first, port)
    with SmpBoard(port) as board:
        board.set_pattern(states)
    uploads = [flash(conversion, port).uploaded_bytes for conversion in (second, second, first)]
    assert uploads == [len(second.image.encode()), 0, 0]
    assert_confirmed(port, first)
    with SmpBoard(port) as board:
        assert np.array_equal(board.read_pattern(), states)


@pytest.mark.parametrize("kind", ["python", "c"])
def test_two_models_can_take_turns_for_longer_than_a_slots_marks_last(connect, serve, site_model, kind):
    client, conversions = connect(kind), [convert(site_model(seed)[0]) for seed in (0, 1)]
    contents = [conversion.image.encode() for conversion in conversions]
    for content in contents:
        client.install(content)
    for content in contents * 31:
        assert "rc" not in client.ask(Command.WRITE_STATE, hash=image_hash(content), confirm=True)
        client.ask(Command.RESET)
    port = serve(client.device).port
    assert flash(conversions[0], port).uploaded_bytes == len(contents[0])
    assert_confirmed(port, conversions[0])


@pytest.mark.parametrize("kind", ["python", "c"])
def test_a_board_itself_refuses_patterns_for_another_surface(closing, connect, random_image, kind):
    client = connect(kind, closing(FlashFile(surface=SurfaceShape(5, 3, 3))))
    steps = client.upload_steps(random_image((4, 3), surface=SurfaceShape(3, 5, 3)).encode())
    assert "does not suit" in [client.ask(command, **fields) for command, fields in steps][-1]["rsn"]
    client.install(random_image((4, 3), surface=SurfaceShape(5, 3, 3)).encode())


@pytest.mark.parametrize("kind", ["python", "qemu"])
def test_a_broken_upload_is_resumed(make_device, serve, site_model, kind):
    conversion, port = convert(site_model(sizes=(8, 64, 64, 20))[0]), serve(make_device(kind)).port

    def break_off(offset):
        if offset > 3000:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        flash(conversion, port, progress=break_off)
    assert 0 < flash(conversion, port).uploaded_bytes < len(conversion.image.encode()) - 3000
    assert_confirmed(port, conversion)


def test_a_noisy_line_only_slows_flashing(make_device, serve, site_model, monkeypatch):
    for allowance in ("_ERASE_S", "_HASH_S"):
        monkeypatch.setattr(f"risfleet.hil.smp_board.{allowance}", 0.1)
    conversion = convert(site_model()[0])
    emulator = serve(make_device("python"), drop=0.02, cut=0.02, garble=0.02, late=0.02, late_s=0.15)
    flash(conversion, emulator.port)
    assert emulator.line.injected.total() > 3
    assert_confirmed(emulator.port, conversion)


class RestartsOnce(EmulatedSmpBoard):
    """Loses power just after its nth reply to a command."""

    command, left = None, 0

    def _answer(self, message):
        reply = super()._answer(message)
        if self.command and message[:3] == self.command.value:
            self.left -= 1
            if self.left == 0:
                self.restart()
        return reply


@pytest.mark.parametrize(
    ("command", "nth"),
    [
        ("UPLOAD", 2),
        ("WRITE_STATE", 1),
        ("RESET", 1),
        ("INFER", 3),
        ("DECIDE", 1),
        ("DECIDE", 6),
        ("WRITE_STATE", 2),
    ],
)
def test_flashing_rides_out_a_power_cut(closing, serve, site_model, command, nth):
    device = RestartsOnce(closing(FlashFile()))
    port, conversion = serve(device).port, convert(site_model(1)[0])
    flash(convert(site_model(0)[0]), port)
    device.command, device.left = Command[command], nth
    flash(conversion, port)
    assert device.left <= 0
    assert_confirmed(port, conversion)


def test_a_board_that_miscalculates_keeps_its_old_model_and_pattern(closing, serve, site_model):
    device = EmulatedSmpBoard(closing(FlashFile()))
    port, old = serve(device).port, convert(site_model(0)[0])
    flash(old, port)
    with SmpBoard(port) as board:
        board.set_pattern(states := np.arange(24) % 4)
    sound = device._ranking
    device._ranking = lambda request, scores: sound(request, scores - (scores == scores.min()))
    with pytest.raises(HardwareError, match="differ from the reference"):
        flash(convert(site_model(1)[0]), port)
    assert_confirmed(port, old)
    assert np.array_equal(device.states, states)


@pytest.mark.parametrize(
    ("board", "cause"),
    [({"slot_bytes": 2048}, "memory holds 1,792"), ({"surface": SurfaceShape(6, 4, 2)}, "surface of 4 × 6")],
)
def test_a_model_that_does_not_fit_is_refused_before_any_upload(
    closing, make_device, serve, site_model, board, cause
):
    file = closing(FlashFile(**board))
    with pytest.raises(InputError, match=cause):
        flash(convert(site_model()[0]), serve(make_device("python", file)).port)
    assert not any(file.read(0, 0, file.slot_bytes))


class StockZephyr:
    def __init__(self):
        self.heard, self._deframer = set(), Deframer(4096)

    def receive(self, data):
        if (message := self._deframer.take_line(data.rstrip(b"\n"))) is None:
            return Reply()
        self.heard.add(message[:3])
        return Reply(b"[00:00:01] <inf> log text\n" + message.reply(b"\xbf\x62rc\x08\xff").encode())

    def restart(self):
        return Reply()


def test_several_boards_are_flashed_and_strangers_left_alone(make_device, serve, site_model):
    conversion, zephyr = convert(site_model()[0]), StockZephyr()
    ports = [serve(make_device("python")).port, serve(make_device("python"), tcp=True).port]
    strangers = [serve(zephyr).port, serve(EmulatedOpenSourceRis()).port]
    results = flash_all([conversion] * 4, [*strangers, *ports])
    assert "does not run risfleet's firmware" in str(results[strangers[0]])
    assert "stock firmware takes no models" in str(results[strangers[1]])
    assert zephyr.heard == {Command.INFO.value}
    for port in ports:
        assert isinstance(results[port], Flashed)
        assert_confirmed(port, conversion)
    with pytest.raises(InputError, match="twice"):
        flash_all([conversion] * 3, ports + ports[:1])


@pytest.mark.parametrize(("rotation_deg", "mirrored"), [(90, False), (270, True), (0, True)])
def test_stored_patterns_follow_the_mounting(make_device, serve, site_model, rotation_deg, mirrored):
    (path, card), port = site_model(), serve(make_device("python")).port
    conversion = convert(path)
    flash(mounted(conversion, [Mounting(rotation_deg=rotation_deg, mirrored=mirrored)])[0], port)
    with BoardSurface(
        BoardSettings(port=port, driver="smp", rotation_deg=rotation_deg, mirrored=mirrored)
    ) as surface:
        surface.boards[0].set_stored_pattern(surface.boards[0].model(), 7)
        assert np.array_equal(surface.read_pattern(), card.codebook[7])


def test_features_scaled_for_one_model_are_refused_by_the_next(make_device, serve, site_model):
    port = serve(make_device("python")).port
    flash(convert(site_model(0)[0]), port)
    with SmpBoard(port) as board:
        stale = board.model()
    flash(convert(site_model(1)[0]), port)
    with SmpBoard(port) as board, pytest.raises(HardwareError, match="not running"):
        board.infer(stale, np.zeros(8, np.int16))

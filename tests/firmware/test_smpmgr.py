"""An independent client, unmodified, against both boards."""

import subprocess

import pytest

from risfleet.hil.smp_board import Slot, SmpBoard
from risfleet.models.image import image_hash


@pytest.mark.parametrize("kind", ["python", "qemu"])
def test_smpmgr_echoes_uploads_lists_and_confirms(tool, make_device, serve, random_image, tmp_path, kind):
    program, emulator = tool("smpmgr"), serve(make_device(kind))
    content = random_image((23, 33, 17, 7)).encode()
    (tmp_path / "model.img").write_bytes(content)

    # Its own shell takes them all, since it needs over a second to start.
    commands = (
        "os echo hello",
        "upgrade --slot 1 model.img",
        "image state-read",
        "image state-write --confirm",
    )
    typed = "".join(f"--port {emulator.port} --timeout 20 {command}\n" for command in commands) + "exit\n"
    shown = subprocess.check_output(
        [program, "interactive"], input=typed, text=True, cwd=tmp_path, timeout=200
    )
    echoed, upgraded, listed = "".join(shown.split()).split("smpmgr>")[1:4]
    assert "r='hello'" in echoed
    assert "Upgradecomplete" in upgraded
    assert image_hash(content).hex().upper() in listed.upper()
    assert "confirmed=False,active=True" in listed
    emulator.reset()
    with SmpBoard(emulator.port) as board:
        assert board.slots().running == Slot(image_hash(content), confirmed=True)

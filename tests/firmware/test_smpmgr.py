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

    def smpmgr(*arguments):
        command = [program, "--port", emulator.port, "--timeout", "20", *arguments]
        return "".join(subprocess.check_output(command, text=True, cwd=tmp_path, timeout=100).split())

    assert "r='hello'" in smpmgr("os", "echo", "hello")
    assert "Upgradecomplete" in smpmgr("upgrade", "--slot", "1", "model.img")
    listed = smpmgr("image", "state-read")
    assert image_hash(content).hex().upper() in listed.upper()
    assert "confirmed=False,active=True" in listed
    smpmgr("image", "state-write", "--confirm")
    emulator.reset()
    with SmpBoard(emulator.port) as board:
        assert board.slots().running == Slot(image_hash(content), confirmed=True)

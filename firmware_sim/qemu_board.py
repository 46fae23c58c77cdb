"""The C firmware on QEMU's Cortex-M4, as a device that an emulator can put on a serial line."""

import select
import shutil
import socket
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ..hil.smp_protocol import Command, Deframer, Message
from ..support.arrays import States
from ..support.errors import HardwareError
from ..support.system import Closable, find_program
from .device import Reply
from .flash_file import FILE_BYTES, FlashFile

_BOOT_S = 30.0
_STALL_S = 10.0


def mps2_options(flash: FlashFile) -> list[str]:
    """The machine that firmware/ports/mps2-an386.c is written for."""
    path = str(flash.path.absolute()).replace(",", ",,")
    memory = f"memory-backend-file,id=flash,size={FILE_BYTES},share=on,mem-path={path}"
    return ["-M", "mps2-an386,memory-backend=flash", "-object", memory]


def qemu_command(firmware: Path, machine_options: Sequence[str]) -> list[str]:
    """QEMU with no window, monitor or network. Add a `-serial` option."""
    quiet = ["-display", "none", "-monitor", "none", "-nic", "none"]
    program = find_program("qemu-system-arm", "qemu-system-arm")
    return [program, *machine_options, *quiet, "-kernel", str(firmware)]


class QemuBoard(Closable):
    """A `RelayDevice`. It answers once made."""

    def __init__(self, firmware: Path, machine_options: Sequence[str]) -> None:
        self._command = qemu_command(firmware, machine_options)
        # Where it can be done, tie QEMU to this process, so that not even SIGKILL leaves it running.
        if setpriv := shutil.which("setpriv"):
            self._command = [setpriv, "--pdeathsig", "KILL", *self._command]
        self._boot()

    def _boot(self) -> None:
        self._uart, theirs = socket.socketpair()
        self._uart.settimeout(_STALL_S)
        with theirs:
            # The UART holds one byte, so QEMU's threads would wake each other for each. A multiplexer puts
            # a buffer between them; no byte has the value of its escape key.
            uart = ["-chardev", f"socket,id=uart,fd={theirs.fileno()},mux=on", "-echr", "256"]
            self.process = subprocess.Popen(
                [*self._command, *uart, "-serial", "chardev:uart"],
                stdin=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for us, and we then stop QEMU.
            )
        try:
            self._await_firmware()
        except BaseException:
            self.close()
            raise

    def _await_firmware(self) -> None:
        """QEMU runs whether or not the firmware does, and a UART may drop what comes too early."""
        deframer, received, deadline = Deframer(256), b"", time.monotonic() + _BOOT_S
        group, number, operation = Command.BUFFER_SIZES.value
        sequence, request = 0, None
        while time.monotonic() < deadline:
            if request is None or not select.select([self._uart], [], [], 0.2)[0]:
                request = Message(group, number, operation, sequence := (sequence + 1) % 256, b"")
                self.receive(request.encode())
            *lines, received = (received + self.poll()).split(b"\n")
            if any(reply and reply.answers(request) for reply in map(deframer.take_line, lines)):
                return
        raise HardwareError(f"the firmware did not answer within {_BOOT_S:g} s of QEMU's start")

    def receive(self, data: bytes) -> Reply:
        try:
            self._uart.sendall(data)
        except OSError as error:
            raise self._stopped() from error
        return Reply()

    def poll(self) -> bytes:
        if not select.select([self._uart], [], [], 0)[0]:
            return b""
        with suppress(OSError):
            if data := self._uart.recv(65536):
                return data
        raise self._stopped()

    def _stopped(self) -> HardwareError:
        self.process.kill()
        complaint = self.process.communicate(timeout=_STALL_S)[1].decode(errors="replace").strip()
        return HardwareError(f"QEMU stopped: {complaint.splitlines()[-1] if complaint else 'it was killed'}")

    def restart(self) -> Reply:
        """A power cut: QEMU is killed wherever it is."""
        self.close()
        self._boot()
        return Reply()

    def close(self) -> None:
        with self.process, self._uart:
            self.process.kill()


class Mps2Board(QemuBoard):
    """The port `mps2-an386` on `flash`. It shows its pattern, so that an emulated meter can read it."""

    def __init__(self, firmware: Path, flash: FlashFile) -> None:
        self._flash = flash
        super().__init__(firmware, mps2_options(flash))

    def _boot(self) -> None:
        self._flash.empty_ring()
        super()._boot()

    def receive(self, data: bytes) -> Reply:
        """By way of memory that it shares with us, since QEMU's UART is slow to take bytes one by one."""
        deadline = time.monotonic() + _STALL_S
        while True:
            data = data[self._flash.put_in_ring(data) :]
            super().receive(b"\0")
            if not data:
                return Reply()
            if time.monotonic() > deadline:
                raise self._stopped()
            time.sleep(0.001)

    @property
    def states(self) -> States:
        return self._flash.shown_states()

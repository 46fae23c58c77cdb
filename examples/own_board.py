"""A board of your own in one file: its emulator, its driver and its surface.

risfleet board sim own_board.py:Tile --tcp 5024 --meter 5025 &
risfleet hil test --port socket://127.0.0.1:5024 --driver own_board.py:Tile

In a scenario it is `surface = "own_board.py:Tile"`.
"""

import re

import numpy as np

from risfleet.firmware_sim.device import Reply
from risfleet.hil.board import Board, BoardInfo
from risfleet.radio.panel import Panel, ideal_states


class EmulatedTile:
    """Turns bytes into replies. `states` is the pattern in force, which the emulated meter reads."""

    def __init__(self):
        self.restart()

    def restart(self):
        self.states, self.line = np.zeros(32, np.uint8), b""
        return Reply()

    def receive(self, data):
        self.line += data
        if not self.line.endswith(b"\n"):
            return Reply()
        command, self.line = self.line.strip(), b""
        if digits := re.fullmatch(rb"SET ([0-3]{32})", command):
            self.states = np.frombuffer(digits[1], np.uint8) - ord("0")
            return Reply(b"OK\n")
        answers = {b"ID": b"TILE 7\n", b"GET": b"IS %s\n" % bytes(self.states + ord("0"))}
        return Reply(answers.get(command, b""))


class Tile(Board):
    """4 × 8 elements of two bits, one digit each."""

    baud = 57_600
    frequency_hz = 5.8e9
    emulator = EmulatedTile

    @classmethod
    def panel(cls, frequency_hz):
        return Panel(4, 8, 0.025, 0.025, frequency_hz, ideal_states(bits=2))  # The pitch is in metres.

    def identify(self):
        serial_number = self.ask(b"\nID\n", rb"TILE (\d+)")[1].decode()  # The LF ends any half command.
        return BoardInfo("Tile", rows=4, columns=8, state_count=4, serial_number=serial_number)

    def send_pattern(self, states):
        self.ask(b"SET %s\n" % bytes(states + ord("0")), b"OK")

    def fetch_pattern(self):
        return np.frombuffer(self.ask(b"GET\n", b"IS ([0-3]{32})")[1], np.uint8) - ord("0")

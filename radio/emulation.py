"""A simulated site: a surface with its flaws, a transmitter, and a receiver that takes noisy readings."""

import copy
import dataclasses
from collections.abc import Callable
from functools import partial

import numpy as np

from ..data.array_files import check_numbers
from ..support.arrays import Complexes, Floats, States
from ..support.errors import InputError
from ..support.user_code import blamed_on, load_callable, short_reference
from .band import each_sample
from .channel import Channels, draw_channels, noisy_power_dbm, power_dbm, reference_amplitude
from .panel import Panel, phasor
from .room import antenna_points, direct_path, draw_in_room, receiver_points
from .room_settings import RoomSettings
from .settings import ImpairmentSettings, RadioSettings


class SimulatedLink:
    """The truth about one site. `rng` draws the flaws of its elements, which then stay."""

    def __init__(
        self,
        radio: RadioSettings,
        panel: Panel,
        transmitter_azimuth_deg: float,
        impairments: ImpairmentSettings,
        rng: np.random.Generator,
        room: RoomSettings | None = None,
    ) -> None:
        if room and radio.channel:
            raise InputError(
                "a `room` is built round risfleet's own channel; leave out it or `radio.channel`"
            )
        self.radio = radio
        self.panel = panel
        self.room = room
        self._draw_channels = own_channel(radio.channel) if radio.channel else draw_channels
        if room:
            self._draw_channels = partial(draw_in_room, room)
        self.transmitter_azimuth_deg = transmitter_azimuth_deg + impairments.transmitter_error_deg
        self.leakage_db = impairments.leakage_db
        self.reference_amplitude = reference_amplitude(radio, panel)
        self._stuck = rng.permutation(panel.elements)[: round(impairments.stuck_share * panel.elements)]
        self._stuck_states = rng.integers(len(panel.states), size=len(self._stuck))
        self._phase_error = phasor(np.radians(rng.normal(0, impairments.phase_error_deg, panel.elements)))

    def reflection(self, patterns: States) -> Complexes:
        """What the elements really reflect when told to take `patterns` (C, Q)."""
        reflection = self.panel.states[patterns]
        reflection[:, self._stuck] = self.panel.states[self._stuck_states]
        reflection *= self._phase_error
        return reflection

    def draw(self, receivers: Floats, rng: np.random.Generator) -> Channels:
        """A channel for each of `receivers` (n, 3): azimuth and elevation in degrees, distance in metres."""
        channels = self._draw_channels(self.radio, self.panel, self.transmitter_azimuth_deg, receivers, rng)
        if self.leakage_db is None:
            return channels
        turns = phasor(rng.uniform(0, 2 * np.pi, len(receivers)).astype(np.float32))
        leak = turns * (self.reference_amplitude * 10 ** (self.leakage_db / 20))
        if not self.radio.is_single:  # One antenna and subcarrier have only their random phase.
            antennas = antenna_points(self.radio, self.panel, self.transmitter_azimuth_deg)
            path = direct_path(self.radio, self.panel, antennas, receiver_points(receivers))
            leak = each_sample(path.astype(np.complex64), leak)
        return dataclasses.replace(
            channels, direct=leak if channels.direct is None else channels.direct + leak
        )

    def read_dbm(self, fields: Complexes, rng: np.random.Generator) -> Floats:
        """What a power meter shows for `fields`, each with noise of its own."""
        return noisy_power_dbm(self.radio, fields, self.reference_amplitude, rng)


class SimulatedBench:
    """A `Surface` and a `Meter` on a simulated link, with a receiver that stays until it is moved."""

    def __init__(self, link: SimulatedLink, rng: np.random.Generator) -> None:
        self._link = link
        self._rng = rng
        self.set_pattern(np.zeros(link.panel.elements, np.uint8))
        self.move_receiver(0.0, 0.0, sum(link.radio.receiver_distance_m) / 2)

    def move_receiver(self, azimuth_deg: float, elevation_deg: float, distance_m: float) -> None:
        """Put the receiver there. Its angles are angles of reflection."""
        self._room_rng = copy.deepcopy(self._rng)
        self._channel = self._link.draw(np.array([[azimuth_deg, elevation_deg, distance_m]]), self._rng)

    def rearrange(self, link: SimulatedLink, receiver: tuple[float, float, float]) -> None:
        """Take another link or place, among the same scatterers. The pattern must then be set again."""
        self._link, self._channel = link, link.draw(np.array([receiver]), copy.deepcopy(self._room_rng))

    def set_pattern(self, states: States) -> None:
        """Give each element its state: (Q,), row by row."""
        self._reflection = self._link.reflection(states[None])

    def read_dbm(self) -> float:
        """One reading through that pattern, with its noise."""
        return float(self._link.read_dbm(self._channel.fields(self._reflection), self._rng)[0, 0])

    def noise_free_dbm(self) -> float:
        return float(power_dbm(self._link.radio, self._channel.fields(self._reflection))[0, 0])


def own_channel(
    reference: str,
) -> Callable[[RadioSettings, Panel, float, Floats, np.random.Generator], Channels]:
    """The user's function, which is called like `draw_channels`, with its results checked."""
    draw, name = load_callable(reference), short_reference(reference)

    def checked(values: Complexes, part: str, *shape: int) -> Complexes:
        if np.shape(values) != shape:
            raise InputError(
                f"{name} must give {part} the shape {shape}, not {np.shape(values)}"
                + ", as radio.subcarriers and radio.antennas say" * (max(len(shape), np.ndim(values)) > 2)
            )
        return check_numbers(np.asarray(values, np.complex64), f"{name}: {part}")

    def draw_checked(
        radio: RadioSettings, panel: Panel, azimuth_deg: float, receivers: Floats, rng: np.random.Generator
    ) -> Channels:
        with blamed_on(reference):
            drawn, count = draw(radio, panel, azimuth_deg, receivers, rng), len(receivers)
            if not isinstance(drawn, Channels):
                raise InputError(f"{name} must return risfleet.radio.channel.Channels(h, g)")
            both = () if radio.is_single else (radio.subcarriers, radio.antennas)
            return Channels(
                checked(drawn.h, "h", count, *both, panel.elements),
                checked(drawn.g, "g", count, *(both and (radio.subcarriers, 1)), panel.elements),
                None if drawn.direct is None else checked(drawn.direct, "direct", count, *both),
            )

    return draw_checked

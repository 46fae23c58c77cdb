"""A site's `motion` as a scene: its simulation in time, or the recording that it replays."""

from dataclasses import replace

from ..radio.channel_files import read_channels
from ..radio.motion_settings import MotionSettings
from ..radio.scenes import ReplayedChannels, ReplayedSweeps, Scene, SimulatedScene
from ..support.seeding import random_stream
from .data_settings import source_of
from .settings import Site
from .table_data import TableData


def site_scene(site: Site) -> Scene:
    """The truth about `site` from time 0 on. With no `motion`, its receiver stands at a random place."""
    motion = site.settings.motion or MotionSettings()
    seed = int(random_stream(site.seed, site.name, "scene").integers(2**63))
    if motion.replay is None:
        return SimulatedScene(site.link(), site.codebook.patterns, motion, seed)
    if source_of(motion.replay) == "table":
        recorded = replace(site, settings=site.settings.model_copy(update={"data": motion.replay}))
        table = TableData(recorded)
        return ReplayedSweeps(table.sweeps_dbm, table.codebook, motion, seed)
    channels = read_channels(motion.replay, site.panel.elements, site.panel.rows, site.radio)
    return ReplayedChannels(site.link(), site.codebook.patterns, motion, seed, channels)

"""The `[live]` table of a scenario: when an operating site raises an alarm, and how it learns."""

from pydantic import Field

from ..support.settings import Settings


class LiveSettings(Settings):
    """When an operating site raises an alarm, and how it learns."""

    lost_db: float = Field(default=10.0, gt=0, le=100)
    """A link is down while every reading lies this far below its usual level."""
    lost_after_s: float = Field(default=5.0, gt=0, le=1e6)
    """How long it must be down for an alarm: longer than someone takes to walk through the beam."""
    silent_after_s: float = Field(default=5.0, gt=0, le=1e6)
    """How long a board or a meter may be silent. A reading under way also gets the meter's own timeout."""
    sweeps: int = Field(default=10, ge=5, le=10_000)
    """How many a site records before it asks for training."""
    sweep_share: float = Field(default=0.1, ge=0, le=0.5)
    """The most air time that they may take. With 0 a site never learns by itself."""
    train_every_s: float = Field(default=300.0, ge=0, le=1e9)
    """The least time between two trainings that sites ask for."""
    probation_s: float = Field(default=30.0, ge=1, le=1e6)
    """How long a new model is watched in service before the next sites get theirs."""
    log_mb: float = Field(default=100.0, ge=0.01, le=1e6)
    """The most that one site's log may hold; 100 MB last about 12 hours at 33 ms a reading."""

"""An open bench that knows its site, as users' own tests get it: real, or emulated within this process."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ...controller.settings import Site
from ...firmware_sim.device import BoardKind
from ...firmware_sim.emulator import Emulator
from ...firmware_sim.power_meter import EmulatedMeter
from ...firmware_sim.surface_faults import SurfaceFaults
from ...hil.bench import Bench
from ...hil.meters import PowerMeter
from ...hil.radio_checks import TOLERANCE_DB
from ...hil.readings import Meter
from ...hil.settings import BoardSettings
from ...hil.surface import BoardSurface
from ...models.runtime import Classifier
from ...support.checks import CheckResult
from .diagnosis import SiteDiagnosis, diagnose_site
from .emulation import board_shape, emulated_meter, site_tiles
from .hardware import Steered, bench_conditions, open_bench, steer_bench
from .radio_test import RadioTest


class SiteBench(Bench):
    """`emulator` is None on a real bench. Otherwise it can move the receiver, and knows the true power."""

    def __init__(
        self, site: Site, surface: BoardSurface, meter: Meter, emulator: EmulatedMeter | None
    ) -> None:
        super().__init__(surface, meter)
        self.site, self.emulator = site, emulator

    def steer(self, method: Classifier | str = "sweep") -> Steered:
        return steer_bench(self.site, self, method)

    def diagnose(self, readings: int | None = None) -> SiteDiagnosis:
        return diagnose_site(self.site, self, self, readings, bench_conditions(self.site, self))

    def failures(
        self, baseline: Path | str, *, save: bool = False, tolerance_db: float = TOLERANCE_DB
    ) -> list[CheckResult]:
        """The radio checks of `hil test` that fail against `baseline`. With `save`, it is stored instead."""
        test = RadioTest(self.site, Path(baseline), save=save, tolerance_db=tolerance_db)
        results = test.by_radio(self, self, conditions=bench_conditions(self.site, self))
        return [result for result in results if result.outcome == "failed"]


@contextmanager
def real_site_bench(site: Site) -> Iterator[SiteBench]:
    with open_bench(site) as bench:
        yield SiteBench(site, bench.surface, bench.meter, None)


@contextmanager
def emulated_site_bench(site: Site, driver: str, faults: SurfaceFaults | None = None) -> Iterator[SiteBench]:
    """The site's boards on loopback sockets, behind their own driver. None of its real ports is opened."""
    kind = BoardKind(driver)
    shape = board_shape(site) if kind.takes("surface") else None
    with ExitStack() as stack:
        devices = [stack.enter_context(kind.emulated(surface=shape)) for _ in site_tiles(site)]
        tiles = tuple(
            tile.model_copy(update={"port": stack.enter_context(Emulator(device)).port})
            for tile, device in zip(site_tiles(site), devices, strict=True)
        )
        read_back = site.settings.board is None or site.settings.board.read_back
        surface = stack.enter_context(
            BoardSurface(BoardSettings(driver=driver, tiles=tiles, read_back=read_back))
        )
        emulator = emulated_meter(devices, site, surface_faults=faults)
        yield SiteBench(site, surface, PowerMeter(emulator.read_dbm, name="the emulated meter"), emulator)

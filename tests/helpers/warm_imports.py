"""What `warm_start` imports once for all. Not torch or polars, after which a run would not fork."""

import gc
import os
from importlib import import_module

gc.disable()
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

for name in ("cli.main", "cli.progress", "runs", "benches", "fleet.hosts.serve", "fleet.studies.compare"):
    import_module(f"risfleet.{name}")
for name in ("models.conversion", "hil.flashing", "fleet.bench.collect", "live.launch", "uplink.solver"):
    import_module(f"risfleet.{name}")
for name in ("pytest", "pyvisa", "scipy.fft", "scipy.optimize"):
    import_module(name)
import_module("risfleet.models.runtime").load_runtime()


def build_validators(model):
    for kind in model.__subclasses__():
        if kind.__module__.startswith("risfleet."):
            kind.model_rebuild()
        build_validators(kind)


build_validators(import_module("pydantic").BaseModel)
gc.freeze()
gc.enable()

"""Every message between the server and a controller. docs/protocol.md specifies them."""

import math
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PlainSerializer,
    PlainValidator,
)

from ..models.card import ActivationRanges, SitePatterns
from ..models.features import Features
from ..models.training import FineTuning, Schedule
from ..support.arrays import Floats
from ..support.probe import Probe
from .settings import LocalSettings

MAX_NOTES = 32
_WIRE_FLOAT = np.dtype("<f4")


def _vector(value: Any) -> Floats:
    if isinstance(value, np.ndarray):
        return np.ascontiguousarray(value, _WIRE_FLOAT)
    if not isinstance(value, bytes) or len(value) % _WIRE_FLOAT.itemsize:
        raise ValueError("should be float32 values as binary data")
    return np.frombuffer(value, _WIRE_FLOAT)


type Vector = Annotated[Floats, PlainValidator(_vector), PlainSerializer(lambda vector: vector.data)]
type Name = Annotated[str, Field(max_length=256)]
type Text = Annotated[str, Field(max_length=4096)]
type Named[Value] = Annotated[dict[Name, Value], Field(max_length=32)]


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


# From the server


class Describe(Part):
    """Asks a new connection who it is."""

    kind: Literal["describe"] = "describe"


class Survey(Part):
    """Asks what each candidate would cost as one more probe beside `chosen`."""

    kind: Literal["survey"] = "survey"
    chosen: tuple[Probe, ...]
    candidates: tuple[Probe, ...]
    checks: NonNegativeInt


class Moments(Part):
    """Each feature's mean and standard deviation over training samples."""

    means: Vector
    deviations: Vector


class Prepare(Part):
    """Says what is to be learnt. It holds for every later request."""

    kind: Literal["prepare"] = "prepare"
    seed: NonNegativeInt
    features: Features
    sizes: tuple[Annotated[int, Field(ge=1)], ...] = Field(min_length=2)
    layout: Name | None = None
    """With the user's own network, a digest of its layers; `sizes` are then its inputs and outputs."""
    local: LocalSettings
    moments: Moments | None = None
    """Weights on the wire take (feature − mean) / deviation. Exported files take the feature itself."""
    algorithm: Name | None = None
    """The label of an algorithm that changes the local steps. It never says what code to load."""
    update_bits: Annotated[int, Field(ge=2, le=16)] | None = None
    """With these, `Packed` takes the place of `Update`."""


class Train(Part):
    """Asks for τ local steps from `weights`."""

    kind: Literal["train"] = "train"
    round: NonNegativeInt
    weights: Vector
    step: float
    jitter: float = 0.0
    report_loss: bool = False
    """Report the first batch's loss, from before the steps."""
    dual: float | None = None
    dual_step: float = 0.0
    """With `dual`: return dual·exp(dual_step·loss), for a new batch's loss after the steps."""
    snapshot_step: NonNegativeInt | None = None
    """Also return the weights after this many steps."""
    numbers: Named[float] | None = None
    vectors: Named[Vector] | None = None
    """With `numbers`, for the algorithm's own local steps."""
    returns: Named[Annotated[int, Field(ge=1)]] | None = None
    """The length of each extra vector that those must return."""
    plain: bool | None = None
    """Plain gradient steps and float32 weights, whatever `Prepare` said."""

    def made_plain(self) -> Train:
        return self.model_copy(update={"plain": True, "numbers": None, "vectors": None, "returns": None})


class Measure(Part):
    """Asks for one batch's loss at `weights`."""

    kind: Literal["measure"] = "measure"
    round: NonNegativeInt
    weights: Vector


class Tune(Part):
    """Asks for the site's own model: the final `weights`, trained on by `schedule`."""

    kind: Literal["tune"] = "tune"
    weights: Vector
    schedule: FineTuning


class Evaluate(Part):
    """Asks for the test figures of an ONNX file."""

    kind: Literal["evaluate"] = "evaluate"
    model: bytes
    baselines: Schedule | None = None
    """Also test the baselines, and train `alone` on this schedule."""


class Ping(Part):
    """Shows that the server is there. It has no answer."""

    kind: Literal["ping"] = "ping"


class Stop(Part):
    """Ends the controller's part in the run. It has no answer."""

    kind: Literal["stop"] = "stop"
    error: Text | None = None


# From a controller


class Description(Part):
    kind: Literal["description"] = "description"
    site: Name
    observation: Literal["channel", "probes", "features"]
    feature_count: NonNegativeInt | None = None
    """Absent for probes, whose number the server decides."""
    pattern_names: tuple[Name, ...] = Field(min_length=2)
    directions_deg: tuple[tuple[float, float], ...] | None = None
    recorded_probes: tuple[Probe, ...] | None = None
    """The probes in the site's table beside single patterns. Absent if it can make any probe."""
    moments: Moments | None = None
    """Given with ready-made features, which may have any scale."""
    train_samples: NonNegativeInt
    test_samples: NonNegativeInt
    notes: tuple[Text, ...] = Field(default=(), max_length=MAX_NOTES)


class Costs(Part):
    kind: Literal["costs"] = "costs"
    sums: Vector
    """For each candidate, the dB that would be lost, summed over `samples`."""
    samples: int = Field(ge=1)


class Ready(Part):
    kind: Literal["ready"] = "ready"


class Update(Part):
    kind: Literal["update"] = "update"
    weights: Vector
    loss: float | None = None
    dual: float | None = None
    snapshot: Vector | None = None
    vectors: Named[Vector] | None = None


class Packed(Part):
    """An `Update` in fewer bits. No algorithm sees one."""

    kind: Literal["packed"] = "packed"
    weights: bytes
    loss: float | None = None
    dual: float | None = None
    snapshot: bytes | None = None
    vectors: Named[bytes] | None = None


class Loss(Part):
    kind: Literal["loss"] = "loss"
    loss: float


class Tuned(Part):
    kind: Literal["tuned"] = "tuned"
    global_ranges: ActivationRanges
    weights: Vector | None = None
    ranges: ActivationRanges | None = None
    """With `weights`; both are absent if the site keeps the global model."""
    patterns: SitePatterns | None = None


class Score(Part):
    """How a way of choosing did on a site's test samples. Ready-made labels give an accuracy only."""

    accuracy: float = Field(ge=0, le=1)
    loss_db: float | None = None
    rate_bit_per_s: float | None = Field(default=None, ge=0)
    readings: NonNegativeInt | NonNegativeFloat = 0
    """The mean over samples."""
    most_readings: NonNegativeInt | None = None
    """Absent if every sample took as many."""

    def figures(self) -> dict[str, Any]:
        """As summaries and metrics hold them."""
        return self.model_dump() | {"most_readings": self.most_readings or math.ceil(self.readings)}

    def rounded(self) -> Score:
        """As a server of 0.2.0 takes it: with whole readings, and no loss below 0."""
        loss_db = self.loss_db and max(self.loss_db, 0.0)
        return self.model_copy(
            update={"readings": round(self.readings), "most_readings": None, "loss_db": loss_db}
        )


class Evaluation(Part):
    kind: Literal["evaluation"] = "evaluation"
    score: Score
    baselines: dict[Name, Score] = Field(default={}, max_length=32)


class Busy(Part):
    """The heartbeat of a controller at work. It answers nothing."""

    kind: Literal["busy"] = "busy"


class Failure(Part):
    """In place of any answer: the controller cannot do what was asked."""

    kind: Literal["failure"] = "failure"
    error: Text
    bad_input: bool = False


type Request = Describe | Survey | Prepare | Train | Measure | Tune | Evaluate | Ping | Stop
type Reply = Description | Costs | Ready | Update | Packed | Loss | Tuned | Evaluation | Busy | Failure

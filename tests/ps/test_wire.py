import contextlib
import tracemalloc

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from risfleet.ps import messages as m
from risfleet.ps import wire

from .test_protocol_page import EXAMPLES

PAYLOADS = [bytes.fromhex(digits) for _, _, digits in EXAMPLES]
quick = settings(max_examples=120, derandomize=True, deadline=None, database=None)
values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text() | st.binary(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=5,
)


def decodes_or_is_refused(payload):
    """Whatever is accepted can be sent on, and means the same then."""
    for decode in (wire.decode_request, wire.decode_reply):
        again = None
        with contextlib.suppress(wire.ProtocolError):
            again = wire.encode(*decode(payload))
        assert again is None or wire.encode(*decode(again)) == again


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@quick
@given(st.binary())
def test_any_bytes_decode_or_are_refused(payload):
    decodes_or_is_refused(payload)


@quick
@given(st.sampled_from(PAYLOADS), st.integers(0, 1000), values)
def test_any_value_in_any_place_decodes_or_is_refused(payload, place, value):
    message = msgpack.unpackb(payload)
    spots = list(places(message))
    container, key = spots[place % len(spots)]
    container[key] = value
    decodes_or_is_refused(msgpack.packb(message))


@quick
@given(st.integers(0, 2**64 - 1), st.binary().map(lambda data: data[: len(data) // 4 * 4]))
def test_weights_cross_bit_for_bit(exchange, data):
    number, update = wire.decode_reply(wire.encode(exchange, m.Update(weights=np.frombuffer(data, "<f4"))))
    assert (number, update.weights.tobytes()) == (exchange, data)


def test_no_message_may_be_cut_short_or_run_on():
    for payload in PAYLOADS:
        for broken in (*(payload[:end] for end in range(len(payload))), payload + b"\0"):
            for decode in (wire.decode_request, wire.decode_reply):
                with pytest.raises(wire.ProtocolError):
                    decode(broken)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"kind": "loss", "loss": float("nan")}, "loss: should be a finite number"),
        ({"kind": "loss", "loss": "1"}, "loss: should be a valid number"),
        ({"kind": "ready", "colour": 1}, "colour"),
        ({"kind": "update", "weights": b"abc"}, "weights: should be float32"),
        ({"kind": "train"}, "unknown kind"),
    ],
)
def test_a_refusal_names_its_cause_and_its_exchange(body, cause):
    with pytest.raises(wire.ProtocolError, match=cause) as refusal:
        wire.decode_reply(msgpack.packb([1, 9, body]))
    assert refusal.value.exchange == 9


@pytest.mark.parametrize(
    "payload",
    [
        b"\xdd\x00\x04\x00\x00" * 1000 + bytes(2**18),
        b"\x91" * 100_000,
        b"\xdd\xff\xff\xff\xff",
        b"\xc6\xff\xff\xff\xff",
        msgpack.packb([[]] * (wire.MAX_CONTAINERS + 1)),
    ],
    ids=["nested claims", "deep", "long array", "long data", "many arrays"],
)
def test_a_small_message_cannot_claim_much_memory(payload):
    tracemalloc.start()
    try:
        with pytest.raises(wire.ProtocolError, match="within the limits"):
            wire.decode_reply(payload)
        assert tracemalloc.get_traced_memory()[1] < 10e6
    finally:
        tracemalloc.stop()

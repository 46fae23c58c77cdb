"""docs/protocol.md is the specification, so the code is held to it."""

import json
import re
from pathlib import Path
from typing import get_args

import msgpack
import numpy as np
import pytest
from pydantic import BaseModel

from risfleet.ps import links, messages, sockets, wire
from risfleet.ps.status import Report, Status

from .plain_controller import onnx_weights

PAGE = (Path(__file__).parents[2] / "docs" / "protocol.md").read_text(encoding="utf-8")
EXAMPLES = re.findall(r"^(server|controller|client): (\[.*?\])\n((?:[0-9a-f]+\n)+)", PAGE, re.M | re.S)
TYPES = {
    kind.model_fields["kind"].default: kind
    for kind in (*get_args(messages.Request.__value__), *get_args(messages.Reply.__value__), Status, Report)
}


def written_value(text):
    def binary(item):
        if "f32" in item:
            return np.array(item["f32"], "<f4").tobytes()
        return bytes.fromhex(item["hex"]) if "hex" in item else item

    text = re.sub(
        r"hex\[(.*?)\]", r'{"hex": "\1"}', re.sub(r"f32(\[.*?\])", r'{"f32": \1}', text, flags=re.S)
    )
    return json.loads(text, object_hook=binary)


def field_names(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        fields = annotation.model_fields
        return set(fields).union(*(field_names(field.annotation) for field in fields.values()))
    return set().union(*map(field_names, get_args(annotation)))


@pytest.mark.parametrize(
    ("sender", "text", "digits"), EXAMPLES, ids=[written_value(e[1])[2]["kind"] for e in EXAMPLES]
)
def test_an_example_is_exact_to_the_byte(sender, text, digits):
    payload, value = bytes.fromhex(digits), written_value(text)
    assert msgpack.unpackb(payload) == value
    if sender == "client":
        assert wire.encode(0, Status()) == payload
    else:
        from_server = wire.decode_report if value[2]["kind"] == "report" else wire.decode_request
        assert wire.encode(*(from_server if sender == "server" else wire.decode_reply)(payload)) == payload


def test_every_message_has_an_example_and_every_field_a_mention():
    assert {written_value(text)[2]["kind"] for _, text, _ in EXAMPLES} == set(TYPES)
    names = set().union(*map(field_names, TYPES.values()))
    assert {name for name in names if f"`{name}`" not in PAGE} == set()


def test_the_example_model_holds_the_example_weights():
    bodies = {body["kind"]: body for _, _, body in (written_value(text) for _, text, _ in EXAMPLES)}
    assert onnx_weights(bodies["evaluate"]["model"]).tobytes() == bodies["tune"]["weights"]


@pytest.mark.parametrize(
    ("limit", "value"),
    [
        ("Bytes in a message", wire.MAX_MESSAGE_BYTES),
        ("Bytes in a description", links.MAX_DESCRIPTION_BYTES),
        ("Items in an array", wire.MAX_ARRAY_ITEMS),
        ("Items in a map", wire.MAX_MAP_ITEMS),
        ("Arrays and maps in a message", wire.MAX_CONTAINERS),
        ("Unasked messages a second", links.MAX_UNASKED_PER_S),
        ("Refused replies in a row", links.MAX_STRIKES),
        ("Reports a second", sockets.MAX_REPORTS_PER_S),
    ],
)
def test_a_stated_limit_is_the_one_in_force(limit, value):
    assert f"| {limit} | {value:,} |" in PAGE

"""The C core under ASan and UBSan, on damage at every level. RISFLEET_FUZZ_ROUNDS=1000 makes a long run."""

import hashlib
import os
import random
import subprocess
from dataclasses import replace
from unittest import mock

import cbor2
import pytest
from smp import packet

from risfleet.firmware_sim.flash_file import FlashFile
from risfleet.firmware_sim.smp_board import EmulatedSmpBoard
from risfleet.hil.smp_protocol import Command, Deframer, Message, model_id
from risfleet.models.image import SearchPlan, SurfaceShape, image_hash

ROUNDS = range(int(os.environ.get("RISFLEET_FUZZ_ROUNDS", "4")))
SLOT_BYTES = 4096
EDGES = [0, 1, 2, 3, 4, 7, 8, 23, 24, 255, 256, 1024, 1025, 3840, 3841, 16383, 16384, 65535, 2**31, 2**32 - 1]


@pytest.fixture(scope="module")
def sanitised(build_for_host):
    program = build_for_host(
        "-O1", "-g", "-DAS_PROGRAM", "-fsanitize=address,undefined", "-fno-sanitize-recover"
    )

    def run(stream, slot_bytes=SLOT_BYTES):
        environment = {"ASAN_OPTIONS": "detect_leaks=0"}
        done = subprocess.run([program, str(slot_bytes)], input=stream, capture_output=True, env=environment)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout

    return run


def replies(stream):
    return [
        cbor2.loads(reply.body) for reply in filter(None, map(Deframer(4096).take_line, stream.split(b"\n")))
    ]


def python_replies(stream, slot_bytes=SLOT_BYTES):
    with FlashFile(slot_bytes=slot_bytes) as flash:
        return replies(EmulatedSmpBoard(flash).receive(stream).data)


def damaged(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(min(len(data), rng.choice([16, 10_000])) + 1)
        data[at : at + rng.choice([0, 1, 1, 4, 10_000])] = rng.randbytes(rng.choice([0, 1, 1, 4, 2100]))
    return bytes(data)


def forged(content, rng):
    """An image with a wrong count or size somewhere, and a hash that is right all the same."""
    body = bytearray(content[:-40])
    at = rng.choice([12, *range(36, 56, 2), 572, 574, 576, rng.randrange(0, len(body) - 4, 2)])
    old = int.from_bytes(body[at : at + 2], "little")
    width = 4 if at in (12, 52) else 2
    value = rng.choice([rng.choice(EDGES), old + rng.randint(-4, 4)]) % 256**width
    body[at : at + width] = value.to_bytes(width, "little")
    return bytes(body) + content[-40:-32] + hashlib.sha256(body).digest()


def session(rng, random_image, client_type, images=40):
    """Updates with sound and forged images, mixed with requests whose fields are wrong."""
    for _ in range(images):
        sizes = [rng.randint(1, 9) for _ in range(rng.randint(2, 4))]
        if is_adaptive := rng.random() < 0.3:
            sizes[0] = sizes[-1] = rng.randint(5, 9)
        image = random_image(
            sizes, rng.randrange(2**32), tables=[0] * (len(sizes) > 2 and rng.random() < 0.3)
        )
        listed = sizes[-1] - 1 if is_adaptive else sizes[-1] + sizes[0]
        if is_adaptive or rng.random() < 0.5:
            patterns = b"".join(image.pattern(rng.randrange(sizes[-1] + 2)) for _ in range(listed))
            plan = (
                SearchPlan(listed - 2, (rng.randrange(listed), listed - 1), listed) if is_adaptive else None
            )
            image = replace(image, patterns=patterns, plan=plan)
        content = forged(image.encode(), rng) if rng.random() < 0.7 else image.encode()
        model = {"id": model_id(image_hash(content))}
        uses = [
            (command, {**model, "x": rng.randbytes(2 * sizes[0]), "top": 16})
            for command in (Command.INFER, Command.DECIDE)
        ]
        uses += [(Command.STEER, {**model, "n": n, "x": rng.randbytes(2), "checks": 2}) for n in range(8)]
        uses += [
            (Command.WRITE_PATTERN, {**model, "index": rng.randrange(13)}),
            (Command.READ_PATTERN, {}),
            (Command.WRITE_PATTERN, {"states": rng.randbytes(rng.choice([6, 32]))}),
            (Command.READ_IMAGE, {**model, "off": len(content) - rng.randrange(3)}),
            (Command.WRITE_STATE, {"hash": image_hash(content), "confirm": rng.random() < 0.5}),
            (Command.ERASE, {"slot": 1}),
            (Command.ECHO, {"d": "é" * rng.choice([0, 256, 257])}),
            (Command.INFO, {}),
        ]
        for command, fields in client_type.update_steps(content, rng.randint(200, 2030)) + uses:
            if rng.random() < 0.3:
                wrong = rng.choice(
                    [rng.choice(EDGES), -1, 2**32, None, True, "x", [], 0.5, rng.randbytes(33)]
                )
                yield (
                    rng.choice([command, rng.choice(list(Command))]),
                    fields | {rng.choice([*fields, "z"]): wrong},
                )
            if rng.random() < 0.97:
                yield command, fields


@pytest.mark.parametrize("seed", ROUNDS)
def test_both_boards_answer_wrong_fields_and_forged_images_alike(sanitised, random_image, client_type, seed):
    requests = list(session(random.Random(seed), random_image, client_type))
    stream = b"".join(client_type.frame(command, **fields) for command, fields in requests)
    answers = replies(sanitised(stream))
    for number, (ours, theirs) in enumerate(zip(python_replies(stream), answers, strict=True)):
        assert ours == theirs, requests[number]
    assert any("top" in answer for answer in answers)
    assert any(answer.get("rc") == 9 for answer in answers)


@pytest.mark.parametrize("seed", ROUNDS)
def test_damaged_lines_headers_and_cbor_leave_both_boards_answering(
    sanitised, random_image, client_type, seed
):
    rng, stream = random.Random(seed), bytearray()
    for command, fields in session(rng, random_image, client_type, images=20):
        sound = Message(*command.value, 0, cbor2.dumps(fields))
        frame = bytes(
            [8 | sound.operation, 0, *len(sound.body).to_bytes(2), 0, sound.group, 0, sound.command]
        )
        stream += damaged(sound.encode(), rng) + b"".join(packet.encode(damaged(frame + sound.body, rng)))
        for _ in range(4):
            stream += sound._replace(body=damaged(sound.body, rng)).encode()
        stream += sound._replace(body=b"\xbf" + sound.body[1:] + b"\xff").encode()
    stream += client_type.frame(Command.ECHO, d="still here")
    # The C core echoes text unchecked, so only the last reply is sure to decode.
    last_reply = sanitised(bytes(stream)).rpartition(packet.START_DELIMITER)
    assert replies(b"".join(last_reply[1:])) == python_replies(bytes(stream))[-1:] == [{"r": "still here"}]


@pytest.mark.parametrize(
    ("sizes", "surface", "fits"),
    [
        ((1024, 512, 40), (64, 64, 1), True),
        ((512, 1024, 2), (16, 32, 8), True),
        ((1025, 2), (2, 2, 1), False),
        ((1024, 513, 2), (2, 2, 1), False),
        ((4, 1025, 2), (2, 2, 1), False),
        ((4, 2), (17, 241, 1), False),
    ],
)
def test_images_at_and_past_the_limits_of_ram(sanitised, random_image, client_type, sizes, surface, fits):
    with mock.patch("risfleet.models.image.check_sizes"):
        content = random_image(sizes, surface=SurfaceShape(*surface)).encode()
    decide = Command.DECIDE, {"id": model_id(image_hash(content)), "x": bytes(2 * sizes[0]), "top": 99}
    requests = [*client_type.update_steps(content, 2030), decide, (Command.READ_PATTERN, {})]
    stream = b"".join(client_type.frame(command, **fields) for command, fields in requests)
    answers = replies(sanitised(stream, 2**20))
    assert answers == python_replies(stream, 2**20)
    assert ("top" in answers[-2]) == fits

import json

import numpy as np
import pytest
from scipy.io import savemat

from risfleet.radio.channel_files import read_channel_set, read_channels
from risfleet.radio.codebook import steering_beams
from risfleet.radio.panel import SPEED_OF_LIGHT_M_PER_S, Panel, ideal_states
from risfleet.radio.pattern_files import PatternFile, read_patterns, write_patterns
from risfleet.support.arrays import states_from_hex
from risfleet.support.errors import InputError
from risfleet.support.probe import Probe

RNG = np.random.default_rng(0)


def complex_values(*shape):
    return RNG.normal(size=shape) + 1j * RNG.normal(size=shape)


def test_hex_starts_at_the_first_element():
    assert states_from_hex("0x81").tolist() == [1, 0, 0, 0, 0, 0, 0, 1]
    assert states_from_hex("1b", bits=2).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(("elements", "state_count"), [(256, 2), (9, 2), (5, 8), (7, 3)])
def test_written_patterns_read_back(tmp_path, elements, state_count):
    patterns = {
        name: RNG.integers(state_count, size=elements, dtype=np.uint8) for name in ("a", "b", "probe-1")
    }
    probes = {"probe-1": Probe(beams=(0, 1), phases_deg=(0, 90))}
    write_patterns(tmp_path / "p.json", PatternFile(patterns, probes), state_count)
    file = read_patterns(tmp_path / "p.json", elements, state_count)
    assert (file.codebook_names, file.probes) == (["a", "b"], probes)
    np.testing.assert_equal(file.patterns, patterns)


def test_three_kinds_of_file_hold_the_same_codebook(tmp_path):
    (tmp_path / "p.json").write_text(
        json.dumps({"Patterns": [{"Id": 1, "Hex": "0x9"}, {"id": 2, "states": [0, 1, 1, 1]}]})
    )
    (tmp_path / "p.txt").write_text("9\r\n\r\n0X7\r\n")
    np.save(tmp_path / "p.npy", [[[1.0, 0], [0, 1]], [[0, 1], [1, 1]]])
    for name in ("p.json", "p.txt", "p.npy"):
        assert read_patterns(tmp_path / name, 4).codebook.tolist() == [[1, 0, 0, 1], [0, 1, 1, 1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('["9", "99"]', "pattern 1: has 8 elements where 4"),
        ("[[0, 1, 2, 0]]", "from 0 to 1"),
        ('["xyz"]', "not a pattern of hex"),
        ('[{"id": 1, "hex": "1"}, {"id": "01", "hex": "2"}]', "two patterns have the ID"),
        ("[", "not valid JSON"),
    ],
)
def test_a_bad_pattern_file_is_refused(tmp_path, text, message):
    (tmp_path / "p.json").write_text(text)
    with pytest.raises(InputError, match=message):
        read_patterns(tmp_path / "p.json", 4)


def test_simris_counts_its_rows_upwards_and_has_no_conjugate(tmp_path):
    panel = Panel(4, 4, 0.5, 0.5, SPEED_OF_LIGHT_M_PER_S, ideal_states(1))

    def response(azimuth_deg, elevation_deg):  # As SimRIS 2.0 has it, at half a wavelength.
        (phi, theta), (up, across) = np.radians([azimuth_deg, elevation_deg]), np.divmod(np.arange(16), 4)
        return np.exp(1j * np.pi * (up * np.sin(theta) + across * np.sin(phi) * np.cos(theta)))

    savemat(tmp_path / "c.mat", {"H": response(30, 20)[:, None], "G": response(-10, 15)[None], "D": 0})
    beam = steering_beams(panel, [(10, -15)], (30, 20))
    assert abs(read_channels(tmp_path / "c.mat", 16).fields(beam).item()) == pytest.approx(16)


def test_bad_channels_are_refused_with_their_cause(tmp_path):
    good = complex_values(3, 6)
    savemat(tmp_path / "mimo.mat", {"H": complex_values(6, 2, 3), "G": complex_values(2, 6, 3)})
    np.savez(tmp_path / "nan.npz", h=good * np.nan, g=good)
    np.savez(tmp_path / "short.npz", h=good[:, :4], g=good[:, :4])
    np.savez(tmp_path / "half.npz", h=good)
    np.savez(tmp_path / "pickle.npz", h=np.array([{}]), g=good)
    causes = {
        "mimo.mat": "Nr = 1",
        "nan.npz": "not finite",
        "short.npz": "4 elements",
        "half.npz": "no array 'g'",
    }
    for name, cause in (causes | {"pickle.npz": "must hold numbers", "absent.npz": "no such file"}).items():
        with pytest.raises(InputError, match=cause):
            read_channels(tmp_path / name, 6)


def test_h_may_be_stored_once_and_blocked_receivers_are_dropped_aloud(tmp_path):
    h, g = complex_values(6), complex_values(4, 6) * [[1], [0], [1], [1]]
    np.savez(tmp_path / "c.npz", h=h, g=g, region=[5, 6, 7, 7], direct=[1j, 2j, 3j, 4j])
    stored = read_channel_set(tmp_path / "c.npz", 6)
    channels = stored.channels
    assert (stored.groups.names.tolist(), channels.direct.tolist()) == (["5", "7", "7"], [1j, 3j, 4j])
    np.testing.assert_allclose(channels.h * channels.g, h * g[[0, 2, 3]], rtol=1e-5)
    assert stored.notes == ["dropped 1 of 4 samples, which carry no signal"]


def test_only_an_array_named_as_the_direct_path_is_one(tmp_path):
    np.savez(
        tmp_path / "c.npz", h=complex_values(6), g=complex_values(4, 6), D=np.ones(4), hd=complex_values(4)
    )
    stored = read_channel_set(tmp_path / "c.npz", 6)
    assert (stored.channels.direct, stored.notes) == (
        None,
        ["left out hd; a direct path must be named `direct`"],
    )


STATES = np.random.default_rng(2).integers(2, size=(5, 16))
BITS = ["".join(map(str, states)) for states in STATES]
HEX = [f"{int(bits, 2):04X}" for bits in BITS]
LISTS = {
    "comments": "# From the 3 m run\n" + "".join(f"!0x{each}  # steered\n" for each in HEX),
    "a title": "Codebook of March\n" + "\n".join(HEX),
    "binary": "\n".join(BITS),
    "binary literals": ",\n".join(f"0b{bits}" for bits in BITS),
    "spaced states": "\n".join(map(" ".join, BITS)),
    "floats": "\n".join(" ".join(f"{state:.18e}" for state in states) for states in STATES),
    "lists": "\n".join(str(states.tolist()) for states in STATES),
    "from pandas": "".join(f",{i}" for i in range(16))
    + "".join(f"\n{i},{','.join(b)}" for i, b in enumerate(BITS)),
    "a header": ";".join(f"e{i}" for i in range(16)) + "\n" + "\n".join(map(";".join, BITS)),
    "IDs": "id,hex\n" + "\n".join(f"{index},{each}" for index, each in enumerate(HEX)),
    "bytes": "\n".join(f"0x{each[:2]} 0x{each[2:]}" for each in HEX),
    "drawn": "\n\n".join("\n".join(" ".join(bits[i : i + 4]) for i in range(0, 16, 4)) for bits in BITS),
    "drawn tightly": "\n\n".join("\n".join(bits[i : i + 4] for i in range(0, 16, 4)) for bits in BITS),
}


@pytest.mark.parametrize("elements", [16, None])
@pytest.mark.parametrize("content", LISTS.values(), ids=LISTS)
def test_a_list_of_patterns_reads_the_same_however_it_was_typed(tmp_path, content, elements):
    (tmp_path / "p.txt").write_text(content)
    file = read_patterns(tmp_path / "p.txt", elements)
    assert (file.codebook_names, file.codebook.tolist()) == (list("01234"), STATES.tolist())


@pytest.mark.parametrize("matrix", [STATES, STATES.T, STATES.reshape(5, 4, 4).transpose(1, 2, 0)])
def test_a_matrix_of_states_may_have_the_pattern_s_index_last(tmp_path, matrix):
    savemat(tmp_path / "p.mat", {"W": matrix, "f": 5.5e9})
    assert read_patterns(tmp_path / "p.mat", 16).codebook.tolist() == STATES.tolist()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("0101\n1111", "could be binary or hex"),
        ("4A6G\n4A6B", "line 1: pattern 0: '4A6G' is not a pattern of hex"),
        ("4A6B\n4A6", "line 2: pattern 1: has 12 elements where 16"),
        ("\n".join([*BITS, BITS[0][:-1] + "2"]), "line 6"),
    ],
)
def test_a_doubtful_list_of_patterns_is_refused(tmp_path, content, message):
    (tmp_path / "p.txt").write_text(content)
    with pytest.raises(InputError, match=message):
        read_patterns(tmp_path / "p.txt")

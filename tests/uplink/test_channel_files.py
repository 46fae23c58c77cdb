import numpy as np
import pytest

from risfleet.support.errors import InputError
from risfleet.uplink.channel_files import read_channels, write_channels


@pytest.fixture
def arrays(tmp_path, draws):
    write_channels(tmp_path / "good.npz", draws[:3])
    with np.load(tmp_path / "good.npz") as archive:
        return {name: archive[name] for name in archive if name != "format"}


def read_saved(tmp_path, arrays):
    np.savez(tmp_path / "channels.npz", **arrays)
    return read_channels(tmp_path / "channels.npz")


def test_files_as_people_save_them(tmp_path, arrays, draws):
    shouted = {name.upper(): array for name, array in arrays.items()} | {"note": "other arrays are ignored"}
    single = {name: array[2].astype(np.complex64) for name, array in arrays.items()}
    for saved in (arrays, shouted, single):
        for name, array in vars(read_saved(tmp_path, saved)[-1]).items():
            np.testing.assert_allclose(array, getattr(draws[2], name), rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("h_rb", lambda array: array[:, :49], r"h_rb has the shape \(3, 49\).*calls for \(3, 50\)"),
        ("h_ke", lambda array: array[:2], r"h_ke has the shape \(2, 5\)"),
        ("h_kr", lambda array: array.swapaxes(1, 2), r"h_kr's \(3, 50, 5\)"),
        ("h_kr", lambda array: array[:0], r"must be \(draws, devices, elements\)"),
        ("h_kr", lambda array: np.ones((3, 300, 50)), "the limits are 256"),
        ("h_kb", lambda array: array + [0, np.nan, 0, 0, 0], r"h_kb is not finite at index \[0, 1\]"),  # noqa: RUF005
        ("h_re", lambda array: array.astype(str), "h_re must hold numbers"),
    ],
)
def test_bad_arrays_are_named(tmp_path, arrays, name, change, message):
    with pytest.raises(InputError, match=message):
        read_saved(tmp_path, arrays | {name: change(arrays[name])})


def test_a_missing_array_is_named(tmp_path, arrays):
    del arrays["h_re"]
    with pytest.raises(InputError, match="h_re"):
        read_saved(tmp_path, arrays)

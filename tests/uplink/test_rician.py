import numpy as np
import pytest

from risfleet.uplink.channels import draw_rician, line_array_response, path_gain


@pytest.mark.parametrize("factor", [0, 4])
def test_power_splits_between_line_of_sight_and_scatter(factor):
    line_of_sight = np.full(100_000, 1j)
    channel = draw_rician(np.random.default_rng(0), np.array(9.0), line_of_sight, factor)
    assert channel.mean() == pytest.approx(3j * np.sqrt(factor / (factor + 1)), abs=0.03)
    assert channel.real.var() == pytest.approx(4.5 / (factor + 1), rel=0.02)
    assert channel.imag.var() == pytest.approx(4.5 / (factor + 1), rel=0.02)


def test_response_is_flat_at_broadside_and_alternates_at_endfire():
    response = line_array_response(np.array([[0.0, 7.0], [3.0, 0.0]]), 4)
    np.testing.assert_allclose(response, [[1, 1, 1, 1], [1, -1, 1, -1]], atol=1e-12)


def test_path_gain():
    assert path_gain(np.array(100.0), 2, 1e-3) == pytest.approx(1e-7)

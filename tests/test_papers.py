import numpy as np
import pytest

from benchmarks.papers import additivity, quantile_figures, table1, transport_figures


def test_table_1_at_200_rows():
    table = table1.compared([200], 100)
    assert len(table) == 4 * (2 * 4 + 1)
    assert table1.differences(table).loc[200, "intercept"] <= 0.35
    assert table1.differences(table).loc[200, "shift"] <= 0.05


def test_only_the_check_loss_is_additive():
    expected = [[0.458] * 4, [0.25, 0.5, 1, 2], [0.125, 0.25, 0.5, 0.75], [0.0625, 0.125, 0.25, 0.5]]
    assert additivity.penalties().to_numpy() == pytest.approx(np.array(expected), abs=5e-4)


@pytest.mark.parametrize(("script", "n_files"), [(table1, 1), (quantile_figures, 3), (transport_figures, 2)])
def test_quick_mode(script, n_files, tmp_path):
    script.main(["--quick", "--jobs", "1", "--output", str(tmp_path)])
    assert len(list(tmp_path.iterdir())) == n_files

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from sklearn.datasets import load_digits

from benchmarks.papers import additivity, network, quantile_figures, table1, transport_figures
from tests.helpers import ROOT


def test_table_1_at_200_rows():
    table = table1.compared([200], 100)
    assert table1.differences(table).loc[200, "intercept"] <= 0.35
    assert table1.differences(table).loc[200, "shift"] <= 0.05


def test_only_the_check_loss_is_additive():
    expected = [[0.458] * 4, [0.25, 0.5, 1, 2], [0.125, 0.25, 0.5, 0.75], [0.0625, 0.125, 0.25, 0.5]]
    assert additivity.penalties().to_numpy() == pytest.approx(np.array(expected), abs=5e-4)


@pytest.mark.parametrize("script", [quantile_figures, transport_figures], ids=["quantile", "transport"])
def test_quick_mode_draws_the_manuals_figures(script, tmp_path):
    script.main(["--quick", "--jobs", "1", "--output", str(tmp_path)])
    figures = list(tmp_path.iterdir())
    assert figures
    for figure in figures:
        assert (ROOT / "docs/figures" / figure.name).exists()
        assert imread(figure).std() > 0


def test_quick_mode_writes_the_manuals_table(tmp_path):
    table1.main(["--quick", "--jobs", "1", "--output", str(tmp_path)])
    assert list(pd.read_csv(tmp_path / "table1.csv")) == list(pd.read_csv(ROOT / "docs/figures/table1.csv"))


def test_training_against_a_ball_beats_plain_training_under_attack():
    x, y = load_digits(return_X_y=True)
    x, y = x[:256] / 16, y[:256]
    trainings = {name: adversary for name, reach, adversary in network.trainings() if reach in (0, 0.1)}
    plain, robust = (network.trained(trainings[name], x, y, seed=0, n_epochs=25) for name in ("Plain", "Soft ball"))
    rng = np.random.default_rng(0)
    assert network.attacked_accuracy(robust, x, y, 0.1, rng) > network.attacked_accuracy(plain, x, y, 0.1, rng) + 0.05

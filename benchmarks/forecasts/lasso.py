"""The peers: plain and cross-validated lasso quantile regression, on standardised columns.

These are the fits of scikit-learn's `QuantileRegressor`, which would take hours here. HiGHS solves the dual instead,
each penalty from the basis of the one before:  max y·a  s.t.  Σa = 0,  |Xᵀa| ≤ n · penalty,  α − 1 ≤ a ≤ α.
"""

import highspy
import numpy as np
from sklearn.metrics import mean_pinball_loss
from sklearn.model_selection import KFold
from sklearn.preprocessing import StandardScaler

PENALTIES = np.geomspace(1, 1e-4, 13)


def lasso_path(x, y, quantile, penalties, new_x):
    """The predictions for new rows, with one row for each penalty."""
    scaler = StandardScaler().fit(x)
    design = np.c_[scaler.transform(x), np.ones(len(x))]
    rows = np.arange(len(y), dtype=np.int32)
    highs = highspy.Highs()
    highs.silent()
    highs.addVars(len(y), np.full(len(y), quantile - 1), np.full(len(y), quantile))
    highs.changeColsCost(len(y), rows, -y)
    for column in design.T:
        highs.addRow(0, 0, len(y), rows, column.copy())
    coefs = []
    for penalty in penalties:
        for feature in range(x.shape[1]):
            highs.changeRowBounds(feature, -len(y) * penalty, len(y) * penalty)
        highs.run()
        coefs.append(-np.array(highs.getSolution().row_dual))
    return np.array(coefs) @ np.c_[scaler.transform(new_x), np.ones(len(new_x))].T


def plain(x, y, quantile, new_x):
    return lasso_path(x, y, quantile, [0], new_x)[0]


def cross_validated_lasso(x, y, quantile, new_x):
    losses = np.zeros(len(PENALTIES))
    for train, test in KFold(5, shuffle=True, random_state=0).split(x):
        path = lasso_path(x[train], y[train], quantile, PENALTIES, x[test])
        losses += [mean_pinball_loss(y[test], predictions, alpha=quantile) for predictions in path]
    return lasso_path(x, y, quantile, [PENALTIES[losses.argmin()]], new_x)[0]

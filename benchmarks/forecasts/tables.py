"""Real tables, each loaded from the package that ships it, as features and a target."""

import io
import subprocess

import numpy as np
import pandas as pd
from sklearn import datasets


def from_statsmodels(name):
    from statsmodels import datasets

    return getattr(datasets, name).load_pandas().data


def from_quantreg(name):
    program = f"data({name}, package='quantreg'); write.csv(as.data.frame({name}), row.names=FALSE)"
    return pd.read_csv(io.StringIO(subprocess.check_output(["Rscript", "-e", program], text=True)))


def split(table, target, without=(), categories=()):
    """The other columns as features, with a dummy for each category but the first."""
    table = table.drop(columns=list(without)).dropna()
    features = pd.get_dummies(table.drop(columns=target), columns=list(categories), drop_first=True)
    return features.to_numpy(float), table[target].to_numpy(float)


def lagged(series, n_lags):
    """Each value as the target of those before it."""
    windows = np.lib.stride_tricks.sliding_window_view(np.ravel(series).astype(float), n_lags + 1)
    return windows[:, :-1].copy(), windows[:, -1].copy()


def breast_cancer():
    table = datasets.load_breast_cancer(as_frame=True).data
    return split(table.filter(regex="^mean|error$|worst area"), "worst area")


def fertility():
    return split(from_statsmodels("fertility")[[*map(str, range(1960, 2001, 5)), "2010"]], "2010")


def mammals():
    table = from_quantreg("Mammals")
    return split(table.assign(weight=np.log(table["weight"])), "speed")


def star98():
    table = from_statsmodels("star98")
    share = table["NABOVE"] / (table["NABOVE"] + table["NBELOW"])
    return split(table.assign(share=share), "share", ["NABOVE", "NBELOW"])


REGRESSIONS = {
    "anes96": lambda: split(from_statsmodels("anes96"), "PID", ["popul", "vote"]),
    "barro": lambda: split(from_quantreg("barro"), "y.net"),
    "breast_cancer": breast_cancer,
    "cancer": lambda: split(from_statsmodels("cancer"), "cancer"),
    "ccard": lambda: split(from_statsmodels("ccard"), "AVGEXP"),
    "diabetes": lambda: datasets.load_diabetes(return_X_y=True, scaled=False),
    "engel": lambda: split(from_statsmodels("engel"), "foodexp"),
    "fair": lambda: split(from_statsmodels("fair"), "affairs"),
    "fertility": fertility,
    "gasprice": lambda: lagged(from_quantreg("gasprice"), 4),
    "grunfeld": lambda: split(from_statsmodels("grunfeld"), "invest", categories=["firm"]),
    "iris": lambda: split(datasets.load_iris(as_frame=True).frame, "sepal length (cm)", categories=["target"]),
    "macrodata": lambda: split(from_statsmodels("macrodata"), "infl", ["realint"]),
    "mammals": mammals,
    "meltemp": lambda: lagged(from_quantreg("MelTemp"), 7),
    "modechoice": lambda: split(from_statsmodels("modechoice"), "invc", ["individual", "gc"], ["mode"]),
    "randhie": lambda: split(from_statsmodels("randhie"), "mdvis"),
    "star98": star98,
    "sunspots": lambda: lagged(from_statsmodels("sunspots")["SUNACTIVITY"], 9),
    "uis": lambda: split(from_quantreg("uis"), "TIME", ["ID", "CENSOR", "Y", "ND1", "ND2", "LNDT", "IV3"]),
    "wine": lambda: split(datasets.load_wine(as_frame=True).data, "alcohol"),
}
CLASSIFICATIONS = {
    "anes96": lambda: split(from_statsmodels("anes96"), "vote", ["popul"]),
    "breast_cancer": lambda: datasets.load_breast_cancer(return_X_y=True),
    "digits_3_8": lambda: split(datasets.load_digits(as_frame=True).frame.query("target in (3, 8)"), "target"),
    "fair": lambda: split(from_statsmodels("fair").eval("affairs = affairs > 0"), "affairs"),
    "iris": lambda: datasets.load_iris(return_X_y=True),
    "modechoice": lambda: split(from_statsmodels("modechoice"), "choice", ["individual"], ["mode"]),
    "star98": lambda: split(from_statsmodels("star98").eval("NABOVE = NABOVE > NBELOW"), "NABOVE", ["NBELOW"]),
    "uis": lambda: split(from_quantreg("uis"), "CENSOR", ["ID", "TIME", "Y"]),
    "wine": lambda: datasets.load_wine(return_X_y=True),
}


def kept_aside(tables):
    """Every third table in alphabetical order. The defaults were designed on the others."""
    return sorted(tables)[2::3]

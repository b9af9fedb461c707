import numpy as np
import pandas as pd
import pytest

import dromodels as dm
from tests.helpers import BALLS, INSTANCES, REFERENCE, classification_data, close, random_loss, regression_data

HEAD = """param problem := quantile_regression; param quantile := 0.5;
param ambiguity := wasserstein; param radius := 0.1;
"""
SETS = "set SAMPLES := a b c;\nset DIMS := u v;\n"
X, Y = "param x : u v :=\n a 1 2\n b 3 0\n c 0 6\n;\n", "param y := a 7 b 8 c 9;\n"
CLEAN = HEAD + SETS + X + Y


def loaded(tmp_path, text, **options):
    (path := tmp_path / "case.dat").write_bytes(text.encode())
    return dm.load(path, **options)


def as_text(problem, tmp_path):
    dm.save(problem, tmp_path / "saved.dat")
    return (tmp_path / "saved.dat").read_text()


STOCK_FORMS = {
    "transposed": SETS + "param x (tr) : a b c := u 1 3 0 v 2 0 6;" + Y,
    "list": SETS + "param x := a u 1 a v 2 b u 3 b v 0 c u 0 c v 6;" + Y,
    "slices": SETS + "param x := [a,*] u 1 v 2 [b,*] v 0 u 3 [c,*] u 0 v 6;" + Y,
    "blocks": SETS + "param x : u := a 1 b 3 c 0 : v := a 2 b 0 c 6;" + Y,
    "default": SETS + "param x default 0 := a u 1 a v 2 b u 3 c v 6;" + Y,
    "columns": SETS + X + "param : y weight := a 7 1 b 8 1 c 9 1;",
    "set and columns": "set DIMS := u v; param : SAMPLES : y weight := a 7 1 b 8 1 c 9 1;" + X,
    "table": SETS + X + "table y(S) : S y := a 7 b 8 c 9;",
    "table with a set": "set DIMS := u v; table SAMPLES={S} y(S) : S y := a 7 b 8 c 9;" + X,
    "numbered table": SETS + X + "table columns=2 y(1)={2} := a 7 b 8 c 9;",
    "comments": SETS + "# one; two\n/* three\n; 'four */" + X + Y,
    "quotes": "set SAMPLES := 'a' \"b\" c; set DIMS := u v;" + X + Y,
}
OWN_FORMS = {
    "spaced slices": SETS + "param x := [*, u] a 1 b 3 c 0 [ *, v ] a 2 b 0 c 6;" + Y,
    "any order": Y + X + SETS,
    "dots": SETS + "param x default 0 : u v := a 1 2 b 3 . c . 6;" + Y,
    "commas": "set SAMPLES := a, b, c; set DIMS := u,v;" + X + "param y:=a 7,b 8,c 9;",
    "entries": SETS + X + "param y := [a] 7 [b] 8e0 [c] +9.;",
    "wrapped rows": SETS + "param x : u v :=\n a 1\n 2 b 3\n 0\n c 0 6;" + Y,
    "long table": "table SAMPLES={S} DIMS={D} x(S,D)={V} : S D V := a u 1 a v 2 b u 3 b v 0 c u 0 c v 6;" + Y,
    "data and end": "data;" + SETS + X + Y + "end; # done",
}


@pytest.mark.parametrize("form", STOCK_FORMS | OWN_FORMS)
def test_every_form_reads_alike(form, tmp_path):
    problem = loaded(tmp_path, HEAD + (STOCK_FORMS | OWN_FORMS)[form])
    assert problem.samples.tolist() == [[1, 2, 7], [3, 0, 8], [0, 6, 9]]
    if form in STOCK_FORMS.keys() - {"blocks"}:
        stock = dm.load(dm.data_model().create_instance(str(tmp_path / "case.dat")))
        assert stock.samples.tolist() == problem.samples.tolist()


def test_windows_files_and_labels_in_any_script(tmp_path):
    text = (
        HEAD + "set SAMPLES := 007 7 'a b'; set DIMS := 气温 größe;\nparam x : 气温 größe := 007 1 2 7 3 0 'a b' 0 6;"
    )
    problem = loaded(
        tmp_path, "\ufeff" + (text + "param y := 7 8 007 7 'a b' 9; param norm := inf;").replace("\n", "\r\n")
    )
    assert (problem.dims, problem.y.tolist(), problem.ambiguity.norm) == (("气温", "größe"), [7, 8, 9], np.inf)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("b 3 0", "b 3"), "line 7: the row 'b' is too short"),
        (CLEAN.replace("b 3 0", "b 3 0 1"), "line 7: the row 'b' is too long"),
        (CLEAN.replace("a 1 2", "a 1").replace("c 0 6", "c 0 6 5"), "line 6: the row 'a' is too short"),
        (CLEAN.replace("a 1 2", "a 1,5 2"), "line 6: .*decimal comma"),
        (CLEAN.replace("c 0 6", "c 0 6\n a 1 2"), r"line 9: x\[a, u\] is repeated"),
        (CLEAN.replace("a b c;", "a b c a;"), "line 3: 'a' is repeated in set SAMPLES"),
        (CLEAN + "param radius := 1;", "line 11: param radius is repeated; it was given at .*line 2"),
        (CLEAN.replace("radius", "raduis"), "line 2: there is no param 'raduis'. Did you mean 'radius'"),
        (CLEAN.replace("wasserstein", "Wasserstien"), "line 2: .*Did you mean 'wasserstein'"),
        (CLEAN + "param delta := 1;", "line 11: .*does not use delta"),
        (CLEAN.replace(" c 9", ""), r"line 10: y\[c\] is missing"),
        (CLEAN.replace("b 8", "d 8"), "line 10: 'd' is not a member of SAMPLES"),
        (CLEAN.replace("param quantile := 0.5;", ""), "param quantile is missing"),
        *(
            (CLEAN.replace("b 3", f"b {bad}"), "line 7: param x needs a number")
            for bad in ("1/3", "1..5", "nan", "1_0", "٣")
        ),
        (CLEAN.replace("b 3", "b Infinity"), "line 7: .*must be within"),
        (CLEAN.replace("0.5", "95"), "line 1: quantile must be a number strictly between 0 and 1"),
        (CLEAN + "param weight := a 1 b -1 c 1;", "line 11: .*must be 0 or more"),
        (CLEAN + "param upper default 5;", "row 'c', column 'v' is 6, not in"),
        (CLEAN + "end;\nparam order := 2;", "line 12: this statement comes after"),
        (CLEAN.replace("0.1;", "0.1"), "line 2: this statement has no semicolon"),
        (CLEAN.rstrip(";\n"), "line 10: .*may be cut short"),
        (CLEAN + "/* open", "line 11: this comment is never closed"),
        *((CLEAN + f"{word} a.db;", f"line 11: `{word}` is not allowed") for word in ("load", "store", "namespace")),
        (CLEAN + "include ../other.dat;", "line 11: include may not leave"),
        (CLEAN + "include case.dat;", "line 11: .*cycle"),
        ("", "param problem is missing"),
    ],
    ids=lambda value: "" if "\n" in value else value[:40],
)
def test_faults_are_refused_with_their_line(text, message, tmp_path):
    with pytest.raises(dm.InputError, match=f"case.dat.*{message}"):
        loaded(tmp_path, text)


def test_includes_stay_in_the_folder(tmp_path):
    (tmp_path / "inner/parts").mkdir(parents=True)
    (tmp_path / "inner/parts/data.dat").write_text(SETS + X + Y)
    assert loaded(tmp_path / "inner", HEAD + "include 'parts/data.dat';").y.tolist() == [7, 8, 9]
    (tmp_path / "secret.dat").write_text(SETS + X + Y)
    (tmp_path / "inner/link.dat").symlink_to(tmp_path / "secret.dat")
    with pytest.raises(dm.InputError, match="may not leave"):
        loaded(tmp_path / "inner", HEAD + "include link.dat;")


def test_a_small_file_cannot_ask_for_a_huge_array(tmp_path):
    members = " ".join(map(str, range(20_000)))
    with pytest.raises(dm.InputError, match="more than the limit"):
        loaded(
            tmp_path, f"{HEAD} set SAMPLES := {members}; set DIMS := {members}; param x default 0; param y default 0;"
        )


@pytest.mark.parametrize(
    "path", sorted([*INSTANCES.glob("*.dat"), *REFERENCE.glob("*.dat")]), ids=lambda path: path.name
)
def test_stock_pyomo_and_our_reader_agree_and_saving_loses_nothing(path, tmp_path):
    text = as_text(dm.load(path), tmp_path)
    assert as_text(dm.load(dm.data_model().create_instance(str(path))), tmp_path) == text
    assert as_text(dm.load(dm.data_model().create_instance(str(tmp_path / "saved.dat"))), tmp_path) == text
    assert dm.solve(loaded(tmp_path, text)).value == dm.solve(dm.load(path)).value


def test_saving_keeps_every_option_and_odd_labels(tmp_path):
    x, y = regression_data(0, 9)
    frame, ball = (
        pd.DataFrame(x, columns=["a; #b", 'say "it\'s"', "set"]),
        dm.WassersteinBall(0.1, 3, 1, [1, 0, 2, 0.5]),
    )
    support = dm.Polyhedron([[1, 1, 1]], [9])
    labels = np.array(["9", "10", "x y"])[classification_data(0, 9, classes=3)[1]]
    for problem in [
        dm.QuantileRegression(
            frame, y, quantile=0.3, ambiguity=ball, fit_intercept=False, weights=y**2, support=support
        ),
        dm.QuantileRegression(x[:, :0], y, quantile=0.3, ambiguity=BALLS["order 2"]),
        dm.FixedDesign(x, y, quantile=0.3, ambiguity=dm.WassersteinBall(0.1, 2, units=[3])),
        dm.Classification(
            frame, labels, loss_function="hinge", ambiguity=BALLS["Burg, quadratic"], coef_bound=1, support=dm.Box(-9)
        ),
    ]:
        assert repr(dm.solve(loaded(tmp_path, as_text(problem, tmp_path)))) == repr(dm.solve(problem))


def test_save_refuses_what_a_file_cannot_hold_and_keeps_the_old_file(tmp_path):
    loss, samples = random_loss(0)
    (path := tmp_path / "kept.dat").write_text("old")
    with pytest.raises(dm.InputError, match="A file holds one MaxAffine"):
        dm.save(dm.FixedLoss(loss + loss, samples, ambiguity=BALLS["order 1, norm 1"]), path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_settings_replace_scalars_and_may_change_the_ball(tmp_path):
    assert loaded(tmp_path, CLEAN, settings={"radius": 2, "order": "Infinity"}).ambiguity == dm.WassersteinBall(
        2, np.inf
    )
    settings = {"ambiguity": "divergence", "divergence": "kl"}
    assert loaded(tmp_path, CLEAN + "param order := 2;", settings=settings).ambiguity == dm.DivergenceBall(0.1, dm.KL())
    for bad, message in [
        ({"radious": 1}, "Did you mean 'radius'"),
        ({"delta": 1}, "does not use delta"),
        ({"x": 1}, "scalar"),
    ]:
        with pytest.raises(dm.InputError, match=message):
            loaded(tmp_path, CLEAN, settings=bad)


def test_samples_can_come_from_a_table():
    problem = dm.load(INSTANCES / "engel.dat", samples=INSTANCES / "engel.csv", target="foodexp")
    assert problem.samples == close(dm.load(INSTANCES / "engel.dat").samples, 0)

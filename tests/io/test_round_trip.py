"""Saved files open alike in our reader and in stock Pyomo's, whatever their labels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dromodels as dm
from dromodels.problems.base import Labels
from tests.helpers import DATA

BALL = dm.WassersteinBall(0.1, 1, 1)
ODD_WORDS = """0 7 007 7.0 1e3 1000 -1 +1 .5 True False true FALSE None nan Infinity s[1] [1] [a,b] [*] [ ] ( ) { } (tr)
: := ; , . * = # /* */ " ' "" "a" 'a' \\ set param table end data default include load namespace 气温 größe ٣"""
ODD_LABELS = [*ODD_WORDS.split(), "", " ", "a b", "a, b", " a", "a\tb", "a\u2028b"]
LABELS = st.sampled_from(ODD_LABELS) | st.text(st.characters(codec="utf-8", exclude_characters="\0\r\n"), max_size=4)
THREE_LABELS = st.lists(LABELS, min_size=3, max_size=3, unique=True)
NUMBERS = np.array([[0.1, -2, 3e-9], [4e22, 5, 1 / 3], [7, 0, -9.5]])


def both_readings(path):
    return dm.load(path), dm.load(dm.data_model().create_instance(str(path)))


def check_worst_case(path, labels):
    loss = dm.MaxAffine(NUMBERS.T, [1, 2, 3])
    support = dm.Polyhedron(-np.eye(3), [10, 20, 30])
    dm.save(dm.FixedLoss(loss, NUMBERS, ambiguity=BALL, weights=[1, 2, 4], support=support, labels=labels), path)
    for problem in both_readings(path):
        assert list(map(list, problem.labels)) == list(labels)
        assert problem.samples.tolist() == NUMBERS.tolist()
        assert problem.loss.slopes.tolist() == NUMBERS.T.tolist()
        assert problem.weights.tolist() == [1, 2, 4]
        assert problem.support.bound.tolist() == [10, 20, 30]


def check_classes(path, classes):
    dm.save(dm.Classification(NUMBERS, classes, loss_function="hinge", ambiguity=BALL), path)
    for problem in both_readings(path):
        assert repr(problem.y.tolist()) == repr(classes)


@pytest.mark.parametrize("label", ODD_LABELS, ids=ascii)
def test_each_odd_label_in_every_role(label, tmp_path):
    first = [label, "u", "v"]
    last = ["u", "v", label]
    check_worst_case(tmp_path / "p.dat", Labels(first, first, first, first))
    check_worst_case(tmp_path / "p.dat", Labels(["a", "b", "c"], last, first, last))
    check_classes(tmp_path / "p.dat", [label, "u", label])


@given(st.builds(Labels, THREE_LABELS, THREE_LABELS, THREE_LABELS, THREE_LABELS), THREE_LABELS)
def test_random_labels(tmp_path_factory, labels, classes):
    path = tmp_path_factory.getbasetemp() / "random.dat"
    check_worst_case(path, labels)
    check_classes(path, classes)


@pytest.mark.parametrize("classes", [[True, False, True], [9, 10, -1], [0.5, 2.0, 0.5], ["7", "007", "7.0"]], ids=str)
def test_class_labels_keep_their_type(classes, tmp_path):
    check_classes(tmp_path / "p.dat", classes)


def test_class_labels_that_would_be_rounded_together_are_refused(tmp_path):
    with pytest.raises(dm.InputError, match="Make them text"):
        check_classes(tmp_path / "p.dat", [2**53, 2**53 + 1, 0])


def test_unquoted_brackets_and_truth_values_are_read_as_pyomo_does(tmp_path):
    (tmp_path / "p.dat").write_text("""
        param problem := classification; param loss_function := hinge; param fit_intercept := False;
        param ambiguity := wasserstein; param radius := 0;
        set SAMPLES := s[1] s[1,2] False; set DIMS := w[a] v;
        param x := s[1] w[a] 4 s[1,2] w[a] 5 False w[a] 6 [*,v] s[1] 1 s[1,2] 2 False 3;
        param y := s[1] True s[1,2] false False TRUE;
    """)
    for problem in both_readings(tmp_path / "p.dat"):
        assert list(problem.labels.samples) == ["s[1]", "s[1,2]", "False"]
        assert problem.dims == ("w[a]", "v")
        assert problem.x.tolist() == [[4, 1], [5, 2], [6, 3]]
        assert problem.y.tolist() == [True, False, True]
        assert problem.fit_intercept is False


def test_files_saved_by_the_first_release_open_as_they_did():
    portfolio = dm.load(DATA / "saved_by_0.1.0/portfolio.dat")
    assert portfolio.dims == ("007", "7", "1e3", "True", "s[1]", 'a "b", c')
    assert portfolio.returns.tolist() == [[0.5, -0.25, 1, 2, 0, 3], [0.125, 0.75, -1, 4, 5, 6]]
    flags = dm.load(DATA / "saved_by_0.1.0/flags.dat")
    assert (flags.dims, repr(flags.y.tolist()), flags.fit_intercept) == (("größe",), "[1, 0, 1]", False)
    classes = dm.load(DATA / "saved_by_0.1.0/classes.dat")
    assert (classes.dims, classes.y.tolist()) == (("set",), ["False", ".", "10"])

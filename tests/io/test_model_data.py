"""The `.dat` data of a user's AbstractModel: what Pyomo reads rightly is read alike, and its slips are refused."""

import math

import pyomo.environ as pyo
import pytest

from dromodels.inputs import InputError
from dromodels.io.model_files.building import built
from dromodels.io.tables import TableOptions

SETS = "set A := a b; set B := 1 2 3;\n"


def declarations():
    m = pyo.AbstractModel()
    m.A = pyo.Set()
    m.B = pyo.Set()
    m.ARCS = pyo.Set(within=m.A * m.B, initialize=[])
    m.PAIRS = pyo.Set(dimen=2, initialize=[])
    m.LOOSE = pyo.Set(initialize=[])
    m.NEAR = pyo.Set(m.A, initialize=[])
    m.n = pyo.Param(initialize=2)
    m.T = pyo.RangeSet(m.n)
    m.cost = pyo.Param(m.A, within=pyo.NonNegativeReals)
    m.size = pyo.Param(m.A, mutable=True)
    m.label = pyo.Param(m.A, within=pyo.Any)
    m.home = pyo.Param(m.B, within=m.A)
    m.grid = pyo.Param(m.A, m.B)
    m.cube = pyo.Param(m.A, m.B, m.T)
    m.length = pyo.Param(m.ARCS)
    m.toll = pyo.Param(m.PAIRS)
    m.loose = pyo.Param(m.LOOSE)
    m.share = pyo.Param(validate=lambda m, value: value <= 1)
    m.mode = pyo.Param()
    return m


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "m.dat").write_text(text)
        return built(declarations(), [str(tmp_path / "m.dat")], {}, None, TableOptions())

    return read


def contents(model):
    sets = {
        each.name: {key: list(members) for key, members in each.items()} for each in model.component_objects(pyo.Set)
    }
    params = {each.name: dict(each.extract_values_sparse()) for each in model.component_objects(pyo.Param)}
    return sets, params


WELL_FORMED = {
    "list": "param cost := a 1.5 b 2e3;",
    "default": "param cost default 4 := a 1;",
    "columns": "param : cost size := a 1 . b 3 4;",
    "words": "param label := a 'two words' b 7; param mode := fast; param home := 1 a 2 b;",
    "truth": "param mode := True;",
    "table of two": "param grid : 1 2 3 := a 1 2 3 b 4 . 6;",
    "transposed": "param grid (tr) : a b := 1 1 2 2 3 4;",
    "list of two": "param grid := a 1 5 b 3 6;",
    "slices": "param grid := [a,*] 1 5 2 6 [*,3] b 7;",
    "range": "param n := 3; param cube := a 1 3 9 b 2 1 8;",
    "slices of three": "param cube := [a,*,*] 1 1 5 2 2 6 [*,3,*] b 1 7;",
    "tuples": "set ARCS := (a, 1) (b, 3); param length := a 1 4 b 3 5;",
    "flat tuples": "set PAIRS := a b b a;",
    "template": "set PAIRS := (a, *) x y (*, z) b;",
    "matrix": "set PAIRS : x y := a + - b + +;",
    "set with its params": "param : PAIRS : toll := a b 1 b a 2;",
    "indexed set": "set NEAR[a] := 1 2; set NEAR[b] := 3;",
    "table statement": "table cost(A) size(A) : A cost size := a 1 2 b 3 4;",
}


@pytest.mark.parametrize("text", WELL_FORMED.values(), ids=WELL_FORMED)
def test_agrees_with_pyomo(read, text, tmp_path):
    ours = read(SETS + text)
    theirs = declarations().create_instance(str(tmp_path / "m.dat"))
    assert contents(ours) == contents(theirs)
    assert ours.cost.default() == theirs.cost.default()
    assert isinstance(ours, pyo.ConcreteModel)
    assert ours.is_constructed()


def test_tables_in_slices(read):
    model = read(SETS + "param cube := [a, *, *] : 1 2 := 1 5 6 3 7 8 [*, 2, *] (tr) : a b := 2 9 10;")
    expected = {("a", 1, 1): 5, ("a", 1, 2): 6, ("a", 3, 1): 7, ("a", 3, 2): 8, ("a", 2, 2): 9, ("b", 2, 2): 10}
    assert model.cube.extract_values() == expected


def test_labels_and_infinity(read):
    model = read("set A := 007 7 '7' inf; set B := ; set NEAR['7'] := x; param cost := 007 Infinity 7 1 inf 2;")
    assert model.cost.extract_values() == {"007": math.inf, 7: 1, "inf": 2}
    assert list(model.NEAR["7"]) == ["x"]


SLIPS = {
    "short row": ("param grid : 1 2 3 :=\na 1 2\nb 3 4 5 6;", "line 3: the row 'a' is too short"),
    "short tuple": ("set PAIRS :=\na b\nc\nd e f;", "line 4: the row 'c' is too short"),
    "long tuple": ("set PAIRS := (a, b, c);", "has 3 labels"),
    "repeated key": ("param cost := a 1\na 2;", r"line 3: cost\[a\] is repeated"),
    "repeated member": ("set PAIRS := (a, b) (a, b);", "is repeated in set PAIRS"),
    "repeated set": ("set A := c;", "set A is repeated"),
    "repeated param": ("param n := 1; param n := 2;", "param n is repeated"),
    "misspelt param": ("param cots := a 1;", "Did you mean 'cost'"),
    "misspelt set": ("set PIARS := a b;", "Did you mean 'PAIRS'"),
    "unknown label": ("param cost := a 1\naa 2;", "line 3: .*'aa' is not a member of A. Did you mean 'a'"),
    "outside the domain": ("param cost := a 1\nb -2;", r"line 3: cost\[b\] is -2, .* NonNegativeReals"),
    "outside a set's domain": ("set ARCS := (a, 9);", "line 2: the model refuses these members"),
    "validate": ("param share := 2;", "line 2: the model refuses this param"),
    "fraction": ("param mode := 1/3;", "needs a number, but has '1/3'"),
    "word among numbers": ("param size := a 1 b l0;", "needs a number, but has 'l0'"),
    "undeclared tuples": ("set LOOSE := (a, b); param loose := a 1;", "dimen=2"),
    "no index": ("set NEAR := a;", "needs an index"),
    "matrix": ("set PAIRS : x := a 1;", r"holds \+ or -"),
    "load": ("load 'x.db' using=sqlite3 query='drop table t' : cost;", "`load` is not allowed"),
    "include": ("include '../other.dat';", "may not leave the folder"),
}


@pytest.mark.parametrize(("text", "message"), SLIPS.values(), ids=SLIPS)
def test_refuses(read, text, message):
    with pytest.raises(InputError, match=f"m.dat, .*{message}"):
        read(SETS + text)


def test_a_forgotten_set_is_not_taken_for_empty(read):
    with pytest.raises(InputError, match="set B is missing"):
        read("set A := a;")

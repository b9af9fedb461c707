"""The one table of fields behind `load`, `save` and `data_model`."""

import inspect
from dataclasses import dataclass

import pytest

import dromodels as dm
from dromodels.io.formats import FORMATS, Field, Format
from dromodels.io.values import Values

# Files give these in the same way for every problem. `classes` is taken from y.
SHARED = {"ambiguity", "weights", "labels", "classes"}
# A file gives each of these arguments in two parts.
ARGUMENT_OF_PART = {
    "min_allocation": "bounds",
    "max_allocation": "bounds",
    "limit_matrix": "limits",
    "limit_bound": "limits",
}


@pytest.mark.parametrize("kind", [kind for kind, form in FORMATS.items() if form.has_coordinates])
def test_a_file_can_hold_every_argument_of_its_problem(kind):
    form = FORMATS[kind]
    held = {ARGUMENT_OF_PART.get(field.keyword, field.keyword) for field in form.fields}
    if form.loss is not None:
        held.add("loss")
    if form.takes_support:
        held.add("support")
    assert held == inspect.signature(form.problem).parameters.keys() - SHARED


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TaxedNewsvendor(dm.Newsvendor):
    tax_rates: list[float]
    allowance: float = 7.0


def test_one_entry_lets_files_hold_a_new_problem(tmp_path, monkeypatch):
    own = [Field("tax", Values.array, ("DIMS",), "tax_rates"), Field("allowance", is_optional=True)]
    entry = Format(f"{__name__}:TaxedNewsvendor", [*FORMATS["newsvendor"].fields, *own])
    monkeypatch.delitem(FORMATS, "newsvendor")
    monkeypatch.setitem(FORMATS, "taxed", entry)
    path = tmp_path / "taxed.dat"
    options = {"holding": 1, "shortage": 2, "ambiguity": dm.WassersteinBall(1)}
    dm.save(TaxedNewsvendor([[1, 2], [3, 4]], tax_rates=[0.1, 0.2], allowance=3, **options), path)

    for problem in (dm.load(path), dm.load(dm.data_model().create_instance(str(path)))):
        assert list(problem.tax_rates) == [0.1, 0.2]
        assert problem.allowance == 3
        assert problem.demand.tolist() == [[1, 2], [3, 4]]
    path.write_text(path.read_text().replace("param allowance := 3;", ""))
    assert dm.load(path).allowance == 7

"""Every example in the manual runs, and prints what its comments say."""

import re
import shlex

import pytest
from joblib.externals.loky import get_reusable_executor
from matplotlib import pyplot

import dromodels as dm
from dromodels.cli import main
from dromodels.convex.penalties import PENALTIES
from dromodels.io.schema import shapes
from tests.helpers import INSTANCES, ROOT

PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if re.search("```(python|console)", page.read_text())
]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    pyplot.switch_backend("agg")
    monkeypatch.chdir(tmp_path)
    # Workers left by another test would still be in its folder.
    get_reusable_executor().shutdown()
    (tmp_path / "instances").symlink_to(INSTANCES)
    main(["examples", "."])
    yield
    PENALTIES.pop("cubic", None)
    pyplot.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, folder):
    printed, expected = [], []
    names = {"__name__": __name__, "print": lambda *values: printed.append(" ".join(map(str, values)))}
    for language, code in re.findall(r"```(python|console)\n(.*?)```", page.read_text(), re.DOTALL):
        if language == "console":
            assert [main(shlex.split(line)[2:]) for line in code.splitlines()] == [0] * len(code.splitlines())
        else:
            exec(code, names)
            expected += re.findall(r"^print\(.*\)  # (.*)$", code, re.MULTILINE)
    assert printed == expected


def test_the_reference_names_everything_public():
    python, files = ((ROOT / f"docs/reference/{name}.md").read_text() for name in ("python", "instances"))
    assert [name for name in dm.__all__ if name not in python or getattr(dm, name) is None] == []
    assert [name for name in shapes() if not re.search(rf"`(param )?{name}\b", files)] == []

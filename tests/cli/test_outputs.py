"""No output replaces an input, an included file or another output."""

from pathlib import Path

import pytest

from dromodels.cli import main
from tests.helpers import DATA, INSTANCES

INSTANCE_OUTPUTS = {
    "--plot": ".png",
    "--report": ".html",
    "--decision-csv": ".csv",
    "--worst-case-csv": ".csv",
    "--write-primal": ".lp",
    "--write-dual": ".lp",
}
INSTANCE_INPUTS = ["main.dat", "parts/middle.dat", "parts/inner.dat", "returns.csv"]
COMMANDS = {
    "solve main.dat --samples returns.csv": (INSTANCE_OUTPUTS, INSTANCE_INPUTS),
    "verify . --samples returns.csv": (INSTANCE_OUTPUTS, INSTANCE_INPUTS),
    "sweep main.dat --radii 0 --samples returns.csv": ({"--csv": ".csv", "--plot": ".png"}, INSTANCE_INPUTS),
    "fit sales.csv --target sold --radius 0": (
        {"--save": ".json", "--plot": ".png", "--report": ".html"},
        ["sales.csv"],
    ),
    "fit returns.csv --target bonds --held-out sales.csv": ({"--save": ".json"}, ["sales.csv"]),
    "predict fit.json sales.csv": ({"--output": ".csv"}, ["fit.json", "sales.csv"]),
}


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("parts").mkdir()
    Path("main.dat").write_text("include parts/middle.dat;")
    Path("parts/middle.dat").write_text("include inner.dat;")
    Path("parts/inner.dat").write_text((INSTANCES / "portfolio.dat").read_text())
    Path("returns.csv").write_text("bonds,utilities,industry,technology\n0.1,0.2,0,-0.1\n0,0.1,0.3,0.2\n")
    Path("sales.csv").write_text("price,day,sold\n10,Sat,3\n20,Mon,4\n15,Mon,1\n")
    Path("fit.json").write_text((DATA / "fit_format_1.json").read_text())


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_refused(line, capsys):
    before = contents()
    assert main(line.split()) == 2
    assert "would overwrite" in capsys.readouterr().err
    assert contents() == before


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to], ids=["symbolic", "hard"])
def test_no_option_writes_through_a_link_to_an_input(command, link, capsys):
    outputs, inputs = COMMANDS[command]
    for option, suffix in outputs.items():
        for name in inputs:
            output = Path(f"out{suffix}")
            link(output, name)
            assert_refused(f"{command} {option} {output}", capsys)
            output.unlink()


@pytest.mark.parametrize("path", ["alias/inner.dat", "absent/../parts/inner.dat", "parts/inner.dat/"])
def test_an_included_file_is_known_by_any_path(path, capsys):
    Path("alias").symlink_to("parts")
    assert_refused(f"solve main.dat --decision-csv {path}", capsys)


@pytest.mark.parametrize("second", ["out.csv", "./out.csv", "OUT.csv", "link.csv"])
def test_two_outputs_cannot_share_a_file(second, capsys):
    Path("link.csv").symlink_to("out.csv")
    assert_refused(f"solve main.dat --decision-csv out.csv --worst-case-csv {second}", capsys)


def test_an_earlier_output_is_replaced():
    Path("out.csv").write_text("old")
    assert main(["solve", "main.dat", "--decision-csv", "out.csv"]) == 0
    assert "bonds" in Path("out.csv").read_text()

import json

import pytest

from dromodels.cli import main


@pytest.fixture
def run(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        assert main(list(map(str, arguments))) == status, capfd.readouterr()
        run.out, run.err = capfd.readouterr()
        return (
            [json.loads(line, parse_constant=pytest.fail) for line in run.out.splitlines()]
            if "--json" in arguments
            else run.out
        )

    return run

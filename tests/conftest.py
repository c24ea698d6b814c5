import os
from typing import NamedTuple

import pytest

from exactbayes.cli import main

os.environ["MPLBACKEND"] = "Agg"


class Finished(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run `exactbayes` in this process: `cli("law", "Ga(2)").out`."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Finished(stop.value.code or 0, *capsys.readouterr())

    return run

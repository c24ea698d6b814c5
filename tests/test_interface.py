import re
from pathlib import Path

import pytest

import exactbayes as eb

REFERENCE = (Path(__file__).parent.parent / "docs" / "api.md").read_text("utf-8")


@pytest.mark.parametrize("name", eb.__all__)
def test_each_public_name_loads_and_is_in_the_reference(name):
    public = getattr(eb, name)
    assert public.__doc__
    assert f"{public.__module__}.{name}" in re.findall(r"^::: (\S+)$", REFERENCE, re.MULTILINE)

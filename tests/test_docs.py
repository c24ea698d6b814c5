"""Every example of the README and the manual runs, and prints what the page says it does."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("**/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.MULTILINE | re.DOTALL)


def assert_shows(printed, shown):
    """`...` on a line of its own stands for any lines. Error estimates vary between machines."""

    def tidy(text):
        lines = (
            re.sub(r"error \d[\d.e-]*", "error", line).rstrip() for line in text.strip("\n").splitlines()
        )
        return "\n".join(lines)

    pattern = ".*".join(re.escape(part.strip("\n")) for part in re.split(r"(?m)^ *\.\.\.$", tidy(shown)))
    assert re.fullmatch(pattern, tidy(printed), re.DOTALL), f"The page shows:\n{shown}\nIt prints:\n{printed}"


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda page: page.stem
)
def test_examples(page, cli, capsys, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for language, code, shown in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            capsys.readouterr()
            exec(compile(code, str(page), "exec"), namespace)
            if shown:
                assert_shows(capsys.readouterr().out, shown)
        elif language == "console":
            for session in re.split(r"(?m)^\$ ", code.replace("\\\n", ""))[1:]:
                line, _, shown = session.partition("\n")
                program, *arguments = shlex.split(line)
                assert program == "exactbayes"
                finished = cli(*arguments)
                assert finished.status == (2 if shown.startswith("exactbayes: ") else 0), finished.err
                if shown.strip():
                    assert_shows(finished.err if finished.status else finished.out, shown)
        pyplot.close("all")

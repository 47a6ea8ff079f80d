"""Every example in the README and the manual runs, page by page, in an empty folder."""

import re
import shlex
from pathlib import Path

import pytest

import statewise
from statewise.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.filterwarnings("ignore::statewise.StatewiseWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    names = {"__name__": "example"}
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        for line in re.findall(r"^statewise (.*)", code.replace("\\\n", ""), re.MULTILINE) if language == "sh" else ():
            assert not main(shlex.split(line, comments=True)), line


def test_the_reference_lists_every_public_name():
    reference = (ROOT / "docs" / "reference.md").read_text()
    assert [name for name in statewise.__all__ if f"sw.{name}" not in reference] == []
    assert all(getattr(statewise, name) for name in statewise.__all__)

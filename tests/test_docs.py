"""The manual's code runs, and what it points to exists."""

import re
import shlex
from pathlib import Path

import jupytext
import pytest

from tests.helpers import python

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.end_to_end
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    """A block that starts with a file's name is also written to that file, for the commands."""
    for block in blocks(page, "python") + blocks(page, "toml"):
        if named := re.match(r"# (\w+\.\w+)\n", block):
            with (tmp_path / named[1]).open("a", encoding="utf-8") as file:
                file.write(block)
    commands = [line for block in blocks(page, "sh") for line in block.splitlines() if line.startswith("gym-bandits")]
    calls = [f"assert agents.cli.main({shlex.split(line)[1:]}) == 0" for line in commands]
    code = "\n".join(["import matplotlib; matplotlib.use('agg')", *blocks(page, "python"), "import agents.cli", *calls])
    done = python("-X", "utf8", "-c", code, cwd=tmp_path)  # With no file behind it, as in a notebook.
    assert done.returncode == 0, done.stderr
    assert "Warning" not in done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_tests_exist(page):
    text = page.read_text("utf-8")
    assert [link for link in re.findall(r"\]\((?!https:)([^)#]+)", text) if not (page.parent / link).exists()] == []
    tests = "".join(file.read_text("utf-8") for file in (ROOT / "tests").rglob("test_*.py"))
    assert [name for name in re.findall(r"`(test_\w+)`", text) if f"def {name}(" not in tests] == []


@pytest.mark.parametrize("page", sorted((ROOT / "docs" / "course").glob("[0-9]*.md")), ids=lambda page: page.name)
def test_a_lesson_opens_as_a_notebook_with_the_same_code(page):
    notebook = jupytext.read(page)
    assert [cell.source + "\n" for cell in notebook.cells if cell.cell_type == "code"] == blocks(page, "python")
    assert notebook.metadata.kernelspec.name == "python3"

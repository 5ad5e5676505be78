"""The examples of the two pages on the code, each section in its own copy of the project."""

import re
import shutil
from itertools import groupby
from pathlib import Path

import pytest

from helpers import ROOT, copy_project, edit, python

PAGES = [(ROOT / "docs" / name).read_text("utf-8") for name in ("mathematics.md", "extending.md")]
SECTIONS = {s.split("\n")[0]: s for page in PAGES for s in page.split("\n## ") if "```sh" in s}


def apply(diff):
    """Each run of added lines replaces the removed line before it, or follows the kept one."""
    file, *lines = diff.removeprefix("--- ").splitlines()
    runs = [[line[1:] for line in run] for _, run in groupby(lines, lambda line: line[0] == "+")]
    for [old], new in zip(runs[::2], runs[1::2], strict=True):
        edit(file, old, "\n".join(new if f"-{old}" in lines else [old, *new]))


@pytest.mark.parametrize("title", SECTIONS)
def test_examples(title, small_folder):
    copy_project(leave_out="*.tmp")  # the compiled kernels come along
    shutil.copytree(small_folder, "named/mnist")
    for language, text in re.findall(r"```(\w+)\n(.*?)```", SECTIONS[title], re.DOTALL):
        if language == "diff":
            apply(text)
        elif language == "python":
            Path(text.split()[1]).write_text(text)
        for line in text.splitlines() if language == "sh" else []:
            variables, words = (part.split() for part in line.split("python "))
            env = dict(variable.split("=") for variable in variables)
            out, err = python(*words, JITDIGITS_DATA="named", **env)
            assert "Test Accuracy" in out or "follows the gradient" in out
            assert ("has been edited" in err) == (title == "Change the update")


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles]

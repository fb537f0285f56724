"""The manual's Python examples run, and its links lead somewhere."""

import re
import sys
from collections import Counter

import pytest
from helpers import REPOSITORY, read, studykit, write

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").rglob("*.md"))]
NOT_STUDIES = (
    "Set-up",
    "Where theory is exact",
    "Every question's outcome",
    "Verdicts",
    "Your turn",
)


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), flags=re.DOTALL)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.stem)
def test_a_pages_examples_run(page):
    write("example.py", "\n".join(examples(page)))
    assert studykit("example.py", command=[sys.executable]).strip()


def test_links_lead_to_files():
    for page in PAGES:
        prose = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]+)#?([^)]*)", prose):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
            if anchor:
                text = (page.parent / target).read_text("utf-8").lower()
                assert f"# {anchor.replace('-', ' ')}\n" in text, f"{target} has no {anchor}"


def test_the_readme_counts_the_committed_verdicts():
    files = (REPOSITORY / "results").glob("*/claims.json")
    count = Counter(claim["verdict"] for path in files for claim in read(path)["claims"])
    tally = (
        f"{count['holds']} hold, {count['fails']} fail and {count['inconclusive']} are inconclusive"
    )
    assert f"Of {count.total()} claims, {tally}" in " ".join(PAGES[0].read_text("utf-8").split())


def test_the_list_of_studies_has_every_section_of_every_notebook():
    parts = (REPOSITORY / "docs/studies.md").read_text("utf-8").split("\n## ")[1:]
    listed = {part.split("`")[1]: re.findall(r"(?m)^\| (.+?) \|", part)[1:] for part in parts}
    found = {}
    for path in (REPOSITORY / "notebooks").rglob("[!.]*.ipynb"):
        prose = ("".join(c["source"]) for c in read(path)["cells"] if c["cell_type"] == "markdown")
        headings = re.findall(r"(?m)^###? (.+)", "\n".join(prose))
        if ".ipynb_checkpoints" not in path.parts:
            found[path.stem] = [each for each in headings if each not in NOT_STUDIES]
    assert listed == found

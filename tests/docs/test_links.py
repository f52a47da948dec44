"""Every link in the manual leads somewhere, and the README lists every page."""

import re

from tests.harness.kinds import ROOT

PAGES = sorted((ROOT / "docs").glob("*.md"))


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


def links(page):
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))


def test_every_link_leads_to_a_file_and_a_heading():
    broken = [
        f"{page.name}: {path}#{anchor}"
        for page in (ROOT / "README.md", *PAGES)
        for path, anchor in links(page)
        for target in [page.parent / path if path else page]
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    listed = {path for path, _ in links(ROOT / "README.md")}
    assert {f"docs/{page.name}" for page in PAGES} - listed == set()

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGES = sorted(page for pattern in ("*.md", "docs/*.md", "firmware_models/*.md") for page in ROOT.glob(pattern))


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.+)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)):
        if "://" not in link:
            path, _, anchor = link.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def test_every_relative_link_and_anchor_resolves():
    broken = [
        (page.name, target.name, anchor)
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken


def test_the_readme_leads_to_every_page():
    assert {page.resolve() for page in ROOT.glob("docs/*.md")} <= {target for target, _ in links(ROOT / "README.md")}

"""The policies that the README and the docs show, with each fragment made a whole policy."""

import re

import yaml

from tests.harness.kinds import ROOT

SHOP = {"apiVersion": "example.com/v1", "kind": "Shop"}
_BLOCK = re.compile(r"^```yaml\n(.*?)^```", re.M | re.S)


def documented_policies():
    """The spec of each, by page and position. A fragment with no subject gets a Shop."""
    found = {}
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))):
        blocks = _BLOCK.findall(page.read_text())
        specs = (_spec(doc) for block in blocks for doc in yaml.safe_load_all(block))
        for number, spec in enumerate(filter(None, specs), 1):
            found[f"{page.stem}-{number}"] = {"subject": SHOP} | spec
    return found


def _spec(doc):
    if isinstance(doc, list):
        are_steps = all("name" in item and "type" not in item for item in doc)
        doc = {"steps": doc} if are_steps else {}
    spec = doc.get("spec", doc)
    return spec if "steps" in spec or "inUseBy" in spec else None

"""The words of the report and the manual, in everyday language."""

import re
from functools import cache
from pathlib import Path

import yaml


@cache
def glossary() -> dict[str, list[dict[str, str]]]:
    """The terms, by subject."""
    return yaml.safe_load(Path(__file__).with_name("terms.yaml").read_text(encoding="utf-8"))


def terms_in(name: str) -> list[dict[str, str]]:
    """Those that a model's name uses, in its order."""
    terms = (term for subject in glossary().values() for term in subject if "in_name" in term)
    found = [(match.start(), term) for term in terms if (match := re.search(term["in_name"], name))]
    return [term for _, term in sorted(found, key=lambda each: each[0])]


def manual_page() -> str:
    lines = ["# Terms", "", "<!-- Written by `make docs` from docgraph/report/terms.yaml. -->"]
    for subject, terms in glossary().items():
        lines += ["", f"## {subject}", "", "| Term | Meaning |", "|---|---|"]
        lines += [f"| {term['term']} | {term['meaning']} |" for term in terms]
    return "\n".join(lines)

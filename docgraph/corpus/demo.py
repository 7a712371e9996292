"""The demo corpus: SciPy's public docstrings, labelled by subpackage. It needs no download."""

import importlib
import inspect
import re

from docgraph.corpus.documents import Documents

NAME = "demo"
SUBPACKAGES = (
    "fft",
    "integrate",
    "interpolate",
    "linalg",
    "ndimage",
    "optimize",
    "signal",
    "sparse",
    "spatial",
    "special",
    "stats",
)

_HEADING = re.compile(r"^ *(\S.*)\n *-{3,} *$", re.MULTILINE)
# The other sections import the subpackage, list its members or repeat its boilerplate.
_KEPT_SECTIONS = {"Parameters", "Returns"}
_MODULES = "|".join(SUBPACKAGES)
_GIVEAWAY = re.compile(
    rf"^ *>>>.*|\bscipy(\.\w+)+|\b({_MODULES})(\.\w+)+|`({_MODULES})`|\bndimage\b", re.MULTILINE
)
# SciPy prints sets of names into some docstrings, in an order that follows the hash seed.
_SET_MEMBERS = re.compile(r"(?<=\{)'\w+'(, '\w+')+(?=\})")


def read_demo() -> Documents:
    documents = Documents(NAME, ids=[], texts=[], labels=[], parts=[])
    seen = {""}
    for subpackage in SUBPACKAGES:
        module = importlib.import_module(f"scipy.{subpackage}")
        for name in sorted(module.__all__):
            member = getattr(module, name)
            text = _describe(member.__doc__ or "") if callable(member) else ""
            if text not in seen:  # Aliases share a docstring.
                seen.add(text)
                documents.ids.append(f"{subpackage}.{name}")
                documents.texts.append(text)
                documents.labels.append((subpackage,))
                documents.parts.append(None)
    return documents


def _describe(docstring: str) -> str:
    summary, *sections = _HEADING.split(inspect.cleandoc(docstring))
    bodies = [
        body for title, body in zip(sections[::2], sections[1::2], strict=True) if title in _KEPT_SECTIONS
    ]
    text = " ".join(_GIVEAWAY.sub(" ", "\n".join([summary, *bodies])).split())
    return _SET_MEMBERS.sub(lambda members: ", ".join(sorted(members[0].split(", "))), text)

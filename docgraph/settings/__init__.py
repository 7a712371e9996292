"""Settings: typed, validated and declared once."""

from docgraph.settings.dotted import (
    EDGE_RULES,
    Flat,
    build_settings,
    flatten,
    overlay,
    parse_assignments,
    with_options,
)
from docgraph.settings.schema import ModelSettings, Settings, WordSettings

__all__ = [
    "EDGE_RULES",
    "Flat",
    "ModelSettings",
    "Settings",
    "WordSettings",
    "build_settings",
    "flatten",
    "overlay",
    "parse_assignments",
    "with_options",
]

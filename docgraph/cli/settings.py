"""`docgraph settings`"""

import shutil
import textwrap
from argparse import Namespace

from docgraph.cli.common import Outcome
from docgraph.settings.dotted import reference


def run(arguments: Namespace) -> Outcome:
    width, lines = min(shutil.get_terminal_size().columns, 100), []
    for name, entry in reference().items():
        choices = f"  ({', '.join(entry['choices'])})" if entry["choices"] else ""
        lines.append(f"{name}={entry['default']}{choices}")
        lines += textwrap.wrap(entry["meaning"], width, initial_indent="    ", subsequent_indent="    ")
    return reference(), "\n".join(lines)

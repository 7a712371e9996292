"""`docgraph report`"""

from argparse import Namespace
from pathlib import Path

from docgraph.cli.common import Outcome
from docgraph.errors import UserError
from docgraph.pipeline.record import RECORD_FILE, SweepRecord
from docgraph.report.page import write_report


def run(arguments: Namespace) -> Outcome:
    folder = arguments.folder
    if folder is None:
        records = sorted(Path("runs").glob(f"*/{RECORD_FILE}"), key=lambda path: path.stat().st_mtime)
        if not records:
            raise UserError("there is no sweep under runs/; name the folder that the sweep's --out gave")
        folder = records[-1].parent
    page = write_report(SweepRecord.load(folder), folder.resolve())
    return {"report": str(page)}, str(page)

"""What the manifests run beside Ray and MLflow: `python -m docgraph.deploy COMMAND`."""

import argparse
import sys
from pathlib import Path

from docgraph import progress
from docgraph.deploy import accounts, staging
from docgraph.errors import UserError


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m docgraph.deploy")
    commands = parser.add_subparsers(dest="command", required=True)
    stage = commands.add_parser("stage", help="download benchmarks to the cache, and encoders to HF_HOME")
    stage.add_argument("--data", nargs="+", action="extend", default=[], metavar="BENCHMARK")
    stage.add_argument("--encoder", nargs="+", action="extend", default=[], metavar="HF_ID")
    commands.add_parser("add-user", help="add the sweeps' user to MLflow, or set its password")
    prepare = commands.add_parser("prepare", help="copy a bucket's data here, and wait for MLflow")
    prepare.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    with progress.sent_to(progress.Terminal()):
        try:
            if arguments.command == "stage":
                staging.stage_benchmarks(arguments.data)
                staging.stage_encoders(arguments.encoder)
            elif arguments.command == "add-user":
                accounts.add_user()
            else:
                staging.copy_data_from_bucket(arguments.folder)
                accounts.wait_for_login()
        except (UserError, OSError) as error:
            progress.say(f"docgraph: {error}")
            return 2 if isinstance(error, UserError) else 1
    return 0


if __name__ == "__main__":
    sys.exit(main())

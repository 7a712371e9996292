"""`docgraph ui`"""

import json
import webbrowser
from argparse import Namespace
from contextlib import suppress

from docgraph import progress
from docgraph.cli.common import Outcome
from docgraph.tracking.client import without_password
from docgraph.tracking.ui import serve


def run(arguments: Namespace) -> Outcome:
    progress.say("Starting MLflow", transient=True)
    with serve(arguments.port) as (address, server), suppress(KeyboardInterrupt):
        address = without_password(address)
        progress.say(f"MLflow's UI is at {address}" + (" (Ctrl-C stops it)" if server else ""))
        if arguments.json:  # now, since the server runs until it is stopped
            print(json.dumps({"url": address}), file=arguments.stdout, flush=True)
            arguments.json = False
        if not arguments.no_browser:
            webbrowser.open(address)
        if server:
            server.wait()
    return {}, ""

"""`docgraph`: run a command, and turn its outcome into output and an exit status."""

import atexit
import gc
import json
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module

from docgraph import progress
from docgraph.cli.arguments import make_parser
from docgraph.errors import TrainingError, UserError

_ENVIRONMENT = {
    "THP_MEM_ALLOC_ENABLE": "1",  # huge pages for large tensors, which otherwise spend their time in page faults
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_VERBOSITY": "error",
}


def main(argv: Sequence[str] | None = None) -> int:
    parser = make_parser()
    arguments, rest = parser.parse_known_args(argv)
    if rest and arguments.command != "k8s":  # which hands them on to a sweep
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    arguments.rest = rest
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    # The libraries make a million objects. Searching them for cycles took a second at each end of a command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    arguments.stdout = sys.stdout
    # Whatever a library or a plug-in prints must not end up in the JSON or the CSV.
    with progress.sent_to(progress.Terminal()), redirect_stdout(sys.stderr):
        try:
            outcome, text = import_module(f"docgraph.cli.{arguments.command}").run(arguments)
            progress.say("", transient=True)
            if output := json.dumps(outcome) if arguments.json else text:
                print(output, file=arguments.stdout, flush=True)
        except BrokenPipeError:  # the reader, such as `head`, has had enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), arguments.stdout.fileno())
            return 1
        except (UserError, TrainingError, OSError) as error:
            progress.say(f"docgraph: {error}")
            return 2 if isinstance(error, UserError) else 1
        except KeyboardInterrupt:
            progress.say("docgraph: interrupted")
            return 1
    return 1 if outcome.get("status") in ("incomplete", "cancelled") else 0

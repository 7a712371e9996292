import sys

from docgraph.cli.main import main

sys.exit(main())

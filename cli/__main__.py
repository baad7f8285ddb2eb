"""`python -m dimflow.cli` is the `dimflow` command."""

import sys

from dimflow.cli.main import main

if __name__ == "__main__":
    sys.exit(main())

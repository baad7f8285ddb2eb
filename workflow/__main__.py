"""`python -m dimflow.workflow` is our `sis`, whichever package installed the command of that name last."""

import os
import sys

if __name__ == "__main__":
    # `-m` puts the current folder first, where a user's `queue.py` would hide the standard library's.
    if not sys.flags.safe_path and sys.path[0] == os.getcwd():
        del sys.path[0]
    from dimflow.workflow.cli import main

    sys.exit(main())

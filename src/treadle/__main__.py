"""`python -m treadle` is the `treadle` command."""

import os
import sys

if __name__ == "__main__":
    # -m puts the working directory first on the path, where a stray click.py would be run.
    if not sys.flags.safe_path and sys.path[0] == os.getcwd():
        del sys.path[0]
    from treadle.cli import main

    main()

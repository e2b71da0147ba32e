"""`python -m wmscore.run`, the command that `ray job submit` is given."""

import sys

from wmscore.cli import main

if __name__ == "__main__":
    main(["run", *sys.argv[1:]])

"""`python eval/evaluate.py` takes what `mvalign eval` takes."""

import sys

from mvalign.cli.main import main

if __name__ == "__main__":
    main(["eval", *sys.argv[1:]])

"""`accelerate launch train/finetune.py` takes what `mvalign train` takes."""

import sys

from mvalign.cli.main import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])

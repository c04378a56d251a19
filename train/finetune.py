"""`accelerate launch train/finetune.py` takes what `mvalign train` takes, and by default what the GPU can hold."""

import sys

from mvalign.cli.main import main
from mvalign.training.runtime.detach import detached

if __name__ == "__main__":
    with detached():
        main(["train", "--by-memory", *sys.argv[1:]])

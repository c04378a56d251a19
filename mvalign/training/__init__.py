"""One trainer for every backbone. `run.train` is the way in."""

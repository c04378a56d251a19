"""Other people's checkpoints: finding, checking, adapting and exporting them."""

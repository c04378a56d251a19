"""From a picture to the state that it shows, and whether it is familiar."""

"""The table of a contrast folder: its file, its columns of variables, and how its rows form contrasts."""

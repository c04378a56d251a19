"""Checking a contrast folder: `check.check` reads it and reports every problem."""

"""Diagnostics shown on the battle game, which `mvalign.diagnostics` itself may not import."""

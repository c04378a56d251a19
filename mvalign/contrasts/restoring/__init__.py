"""Another editor's output, made exact: its drift is undone, and all but the edit is the original's again."""

from mvalign.contrasts.restoring.registration import Drift, Restored, UnrelatedError, register, restore

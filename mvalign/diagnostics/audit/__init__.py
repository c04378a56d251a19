"""Does the agent act for the wrong reason? Causal confusion, after ReCCoVER (Gajcin and Dusparic, 2022)."""

from mvalign.diagnostics.audit.case import Case
from mvalign.diagnostics.audit.features import Feature
from mvalign.diagnostics.audit.pipeline import audit
from mvalign.diagnostics.audit.policies import train
from mvalign.diagnostics.audit.reports import report
from mvalign.diagnostics.audit.result import Audit

__all__ = ["Audit", "Case", "Feature", "audit", "report", "train"]

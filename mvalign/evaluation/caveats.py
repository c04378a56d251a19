"""What an evaluation has to say beside its figures."""

import logging
from dataclasses import dataclass, field

log = logging.getLogger(__name__)


@dataclass
class Caveats:
    warnings: list[str] = field(default_factory=list)
    not_computed: dict[str, str] = field(default_factory=dict)
    """What is missing, and why."""

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)
            log.warning("%s", text)

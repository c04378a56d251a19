"""What the builders of pretrained backbones share."""

from functools import cached_property
from pathlib import Path
from typing import ClassVar

from mvalign.backbones.builder import Builder
from mvalign.config import Section
from mvalign.errors import InputError
from mvalign.pretrained.base import Base, download_checkpoint
from mvalign.pretrained.hub import Repository
from mvalign.pretrained.layout import Layout


class FineTuningBuilder(Builder):
    """diffusers takes seconds to import, so a checkpoint is found and checked before."""

    pretrained = True
    layout: ClassVar[type[Layout]]

    @cached_property
    def base(self) -> Base:
        return self._find(weights=True)

    @staticmethod
    def download(repository: Repository) -> None:
        download_checkpoint(repository, weights=True)

    def check_sources(self) -> None:
        self._find(weights=False)

    def local_base(self) -> Path | None:
        path = Path(str(self.config.base)).expanduser()
        return path if path.exists() else None

    def base_fingerprint(self) -> str:
        return self.base.fingerprint

    def _find(self, *, weights: bool) -> Base:
        base = Base.find(str(self.config.base), weights=weights)
        if type(base.layout) is not self.layout:
            raise InputError(f"{base.name} is no checkpoint for the {self.config.backbone} backbone. Drop that key.")
        return base


def asks_for_lora(section: object) -> bool:
    """Of a config's section as the user wrote it, not yet validated."""
    return isinstance(section, dict | Section) and str(dict(section).get("lora_rank", 0)) != "0"

"""Modules of earlier releases that have moved. Programs still import them by their old names."""

import importlib
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

HOMES = {
    "causal.storage": ("causal.model", "causal.causal_json"),
    "contrasts.battle_captions": ("game.wording", "legacy_wording"),
    "contrasts.bins": ("contrasts.tables.bins",),
    "contrasts.causes": ("contrasts.checking.causes",),
    "contrasts.check": ("contrasts.checking.check",),
    "contrasts.columns": ("contrasts.tables.columns",),
    "contrasts.digests": ("contrasts.pictures.digests",),
    "contrasts.layout": ("contrasts.tables.grouping",),
    "contrasts.scaling": ("contrasts.pictures.scaling",),
    "contrasts.sheet": ("contrasts.checking.contact_sheet",),
    "contrasts.sources": ("contrasts.importing.sources",),
    "contrasts.survey": ("contrasts.checking.picture_files",),
    "contrasts.table": ("contrasts.tables.parsing",),
    "diffusion.backbone": ("diffusion.prompt", "diffusion.tensors", "diffusion.twin", "diffusion.backbones.protocol"),
    "diffusion.bulk": ("diffusion.editing.bulk",),
    "diffusion.editor": ("diffusion.editing.editor",),
    "diffusion.familiarity": ("diffusion.editing.familiarity",),
    "diffusion.methods": ("diffusion.editing.methods",),
    "diffusion.pocket": ("diffusion.backbones.pocket",),
    "diffusion.pocket.architecture": ("diffusion.backbones.pocket.config", "diffusion.config"),
    "diffusion.pocket.backbone": ("diffusion.backbones.pocket.backbone",),
    "diffusion.pocket.network": ("diffusion.backbones.pocket.network",),
    "diffusion.pocket.painter": ("diffusion.backbones.pocket.painter",),
    "diffusion.pocket.pointer": ("diffusion.backbones.pocket.pointer",),
    "diffusion.reader": ("diffusion.editing.reader",),
    "diffusion.stable": ("diffusion.backbones.stable",),
    "diffusion.stable.assembly": ("diffusion.backbones.stable.assembly",),
    "diffusion.stable.backbone": ("diffusion.backbones.stable.backbone",),
    "diffusion.stable.base": ("diffusion.backbones.stable.base",),
    "diffusion.stable.cache": ("diffusion.backbones.stable.cache",),
    "diffusion.stable.cost": ("diffusion.backbones.stable.cost",),
    "diffusion.stable.export": ("diffusion.backbones.stable.export",),
    "diffusion.stable.layout": ("diffusion.backbones.stable.layout",),
    "diffusion.stable.lora": ("diffusion.backbones.stable.lora",),
    "diffusion.stable.text": ("diffusion.backbones.stable.text",),
    "diffusion.training.checkpoints": ("diffusion.training.runtime.checkpoints",),
    "diffusion.training.choice": ("diffusion.training.by_memory",),
    "diffusion.training.data": ("diffusion.data",),
    "diffusion.training.interrupts": ("diffusion.training.runtime.interrupts",),
    "diffusion.training.journal": ("diffusion.training.runtime.journal",),
    "diffusion.training.launch": ("diffusion.training.runtime.launch",),
    "diffusion.training.losses": ("diffusion.alignment",),
    "diffusion.training.muon": ("diffusion.muon",),
    "diffusion.training.shelter": ("diffusion.training.runtime.detach",),
    "diffusion.training.workspace": ("diffusion.training.runtime.workspace",),
    "diffusion.worlds": ("diffusion.editing.worlds",),
    "evaluation.ledger": ("evaluation.estimates",),
    "evaluation.notes": ("evaluation.caveats", "errors"),
}
"""An old module -> those that now hold its names. All are relative to `mvalign`."""
RENAMED = {
    "contrasts.survey": {"survey": "inspect_pictures", "in_order": "map_with_progress"},
    "diffusion.methods": {"Request": "Query"},
    "diffusion.stable.base": {"Notes": "StableSpec"},
    "diffusion.training.choice": {"choose": "choose_preset"},
    "diffusion.training.shelter": {"sheltered": "detached"},
    "evaluation.notes": {"Notes": "Caveats"},
}
"""An old module -> its old names -> their new ones."""


class OldNames(MetaPathFinder, Loader):
    """Makes each old module on demand, as a view of its new homes."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        old = name.removeprefix("mvalign.")
        if old == name or old not in HOMES:
            return None
        return ModuleSpec(name, self, is_package=True)

    def exec_module(self, module: ModuleType) -> None:
        old = module.__name__.removeprefix("mvalign.")
        found: dict[str, Any] = {}
        for home in reversed(HOMES[old]):
            found |= vars(importlib.import_module(f"mvalign.{home}"))
        for before, now in RENAMED.get(old, {}).items():
            found[before] = found[now]
        for name, value in found.items():
            if not name.startswith("__") and not isinstance(value, ModuleType):
                setattr(module, name, value)


def install() -> None:
    sys.meta_path.append(OldNames())

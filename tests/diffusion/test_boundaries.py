import re
import subprocess
import sys

from tests.support.training import ROOT

NAMES = r"""(?<!require\()(?<!kind=)["'](pocket|stable|pixel)["']|\b(config|chosen)\.(base|pocket|stable|pixel)\b"""
KINDS = "Pocket|Stable|Pixel|Retouching|Grey|Autoencoder|Variables|Text|PaletteHead|RelativeHead|TransformHead"


def sources(*but):
    found = [path for path in (ROOT / "mvalign").rglob("*.py") if not set(but) & set(path.parts)]
    assert len(found) > 100
    return [(path.name, path.read_text(encoding="utf-8")) for path in found]


def test_only_the_backbones_ask_which_backbone_there_is():
    assert [name for name, text in sources("backbones", "migration.py") if re.search(NAMES, text)] == []


def test_nothing_outside_them_knows_the_kind_of_a_part():
    imports = rf"from mvalign\.backbones[\w.]* import [^\n]*\b({KINDS})\b"
    assert [name for name, text in sources("backbones") if re.search(imports, text)] == []


def test_the_maths_imports_nothing_else_of_ours():
    script = "import sys, mvalign.diffusion; print(*(name for name in sys.modules if name.startswith('mvalign.')))"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert {name.split(".")[1] for name in loaded} == {"diffusion", "errors"}

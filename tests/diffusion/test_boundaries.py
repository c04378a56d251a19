import re

from tests.support.training import ROOT

ASKS = re.compile(r"""(?<!require\()(?<!kind=)["'](pocket|stable)["']|\b(config|chosen)\.(base|pocket|stable)\b""")


def test_only_the_backbones_ask_which_backbone_there_is():
    sources = [path for path in (ROOT / "mvalign").rglob("*.py") if "backbones" not in path.parts]
    assert len(sources) > 100
    assert [path.name for path in sources if ASKS.search(path.read_text(encoding="utf-8"))] == []

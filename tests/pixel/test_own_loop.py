"""docs/own-loop.md runs, on a miniature in the layout of the checkpoint that it names."""

import re

import torch

from tests.support.ddpm import write_ddpm
from tests.support.training import ROOT


def test_the_page_trains_and_edits(tmp_path):
    page = (ROOT / "docs" / "own-loop.md").read_text(encoding="utf-8")
    code, asked = "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), '"google/ddpm-cifar10-32", 1000'
    assert asked in code
    setup, rest = code.replace(asked, f"{str(write_ddpm(tmp_path, flat=True))!r}, 16").split("for step in")
    names = {}
    exec(setup, names)
    example = *names["contrast"](99), torch.randn(1, 1, 3, 32, 32), torch.tensor([500])
    before = names["multiverse_alignment"](*example).item()
    names["optimizer"].param_groups[0]["lr"] = 3e-3
    exec(f"for step in{rest}", names)
    assert names["multiverse_alignment"](*example).item() < before
    assert names["edit"].shape == (1, 3, 32, 32) and names["edit"].isfinite().all()

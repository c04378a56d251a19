import re
from pathlib import Path


def test_the_manuals_python_runs():
    manual = (Path(__file__).parents[2] / "docs" / "blame.md").read_text(encoding="utf-8")
    names = {}
    for code in re.findall(r"```python\n(.*?)```", manual, re.DOTALL):
        exec(code, names)
    assert names["lake"]().attribute().gap == -1

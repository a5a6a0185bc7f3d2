"""Where the manual is, and its blocks of code."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


SERVICE = ROOT / "docs" / "service.md"  # which test_service.py runs


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)

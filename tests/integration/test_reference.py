"""The reference pages in docs/ are what the daemon's own tables say."""

import subprocess
from pathlib import Path

import pytest

from nodes import LAPSED

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("page", ["commands", "options", "info"])
def test_page_is_current(page):
    made = subprocess.run([LAPSED, "--reference", page], capture_output=True, text=True, check=True).stdout
    assert (DOCS / f"{page}.md").read_text() == made, f"run: build/lapsed --reference {page} > docs/{page}.md"

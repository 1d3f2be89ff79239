"""Runs every `sh` and `python` block of the README and the docs. A page's Python blocks share one process."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ENVIRONMENT, MPIEXEC

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run_and_the_links_lead_somewhere(page, tmp_path):
    text = page.read_text()
    assert all((page.parent / link).exists() for link in re.findall(r"\]\((?!http)([^)#]+)", text))
    for folder in ("examples", "launch"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/mpiexec").write_text(f'#!/bin/sh\nexec "{MPIEXEC}" "$@"\n')
    (tmp_path / "bin/mpiexec").chmod(0o755)
    path = os.pathsep.join([str(tmp_path / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]])
    for language, command in [("sh", ["bash", "-ec"]), ("python", [sys.executable, "-c"])]:
        code = "\n".join(re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE))
        env = os.environ | ENVIRONMENT | {"PATH": path}
        job = subprocess.run(
            [*command, code],
            cwd=tmp_path,
            env=env,
            capture_output=True,
            text=True,
            timeout=180,
            stdin=subprocess.DEVNULL,
        )
        assert job.returncode == 0, job.stderr

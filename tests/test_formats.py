"""Files that earlier versions wrote must still open. tests/formats/README.md says how each was made."""

import itertools
import json
import shutil
from pathlib import Path

import pytest
from checkpoint_cases import call
from conftest import assert_same_result, leaves

import dsgt_mpi
from dsgt_mpi.report import result
from dsgt_mpi.studies import checkpoint

SAMPLES = Path(__file__).parent / "formats"
KINDS = ["run", "coverage", "sweep", "paper", "fit"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("version", [1])
def test_a_result_of_each_format_loads(tmp_path, version, kind):
    path = SAMPLES / f"result-{version}/{kind}.json"
    loaded = dsgt_mpi.load(path)
    assert loaded.kind == kind
    assert leaves(json.loads(path.read_text()) | {"format": result.FORMAT}).items() <= leaves(loaded.to_dict()).items()
    assert loaded.summary().startswith(loaded.verdict)


@pytest.mark.parametrize("case", ["run", "paper-run"])
@pytest.mark.parametrize("version", range(1, checkpoint.FORMAT + 1))
def test_a_checkpoint_of_each_format_resumes(tmp_path, version, case):
    folder = shutil.copytree(SAMPLES / f"checkpoint-{version}/{case}", tmp_path / "saves")
    resumed = call(case, checkpoint=folder)
    assert 0 < resumed.resumed_from < resumed.iterations
    assert_same_result(resumed.to_dict(), call(case).to_dict())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format": 99, "kind": "new"}', "upgrade"),
        ('{"format": 1, "kind": "run"}', "missing required field"),
        ('{"format": 1, "kind": []}', "not a dsgt-mpi result"),
        ("{}", "not a dsgt-mpi result"),
        ('{"format": 0, "kind": "run"}', "not a dsgt-mpi result"),
        ('{"format": 1, "kind": "other"}', "not a dsgt-mpi result"),
        ("[", "cannot load"),
        ('{"format": 1, "kind": "run", "settings": ' + "[" * 500_000 + "]" * 500_000 + "}", "cannot load"),
    ],
    ids=lambda text: text[:50],
)
def test_other_files_are_refused(tmp_path, text, message):
    (tmp_path / "file").write_text(text)
    with pytest.raises(dsgt_mpi.InputError, match=message):
        dsgt_mpi.load(tmp_path / "file")


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_with_a_damaged_field_is_refused_or_still_whole(tmp_path, kind):
    content = json.loads((SAMPLES / f"result-1/{kind}.json").read_text())
    for key, value in itertools.product(content, [None, [], {}, "text", [1.0], [[1.0], []]]):
        (tmp_path / "file").write_text(json.dumps(content | {key: value}))
        try:
            loaded = dsgt_mpi.load(tmp_path / "file")
        except dsgt_mpi.InputError:
            continue
        assert key not in ("terms", "estimate", "rows"), (key, value)
        assert loaded.summary()

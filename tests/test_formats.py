"""Files that earlier versions wrote must still open. tests/formats/README.md says how each was made."""

import itertools
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from checkpoint_cases import call
from conftest import assert_same_result, leaves

import dsgt_mpi
from dsgt_mpi.report import result

SAMPLES = Path(__file__).parent / "formats"
KINDS = ["run", "coverage", "sweep", "paper", "fit"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("version", [1, 2])
def test_a_result_of_each_format_loads(tmp_path, version, kind):
    path = SAMPLES / f"result-{version}/{kind}.json"
    loaded = dsgt_mpi.load(path)
    assert loaded.kind == kind
    assert leaves(json.loads(path.read_text()) | {"format": result.FORMAT}).items() <= leaves(loaded.to_dict()).items()
    assert loaded.summary().startswith(loaded.verdict)


def resume(tmp_path, version, case):
    resumed = call(case, checkpoint=shutil.copytree(SAMPLES / f"checkpoint-{version}/{case}", tmp_path / "saves"))
    assert 0 < resumed.resumed_from < np.max(resumed.settings["iterations"])
    return resumed


@pytest.mark.parametrize("case", ["run", "paper-run", "study", "paper", "in-flight", "stream"])
def test_a_checkpoint_of_format_2_resumes(tmp_path, case):
    assert_same_result(resume(tmp_path, 2, case).to_dict(), call(case).to_dict())


@pytest.mark.parametrize("case", ["stream", "paper-stream"])
def test_a_stream_of_format_1_ends_where_an_unbroken_run_does(tmp_path, case):
    resumed, whole = resume(tmp_path, 1, case), call(case)
    np.testing.assert_allclose(resumed.estimate, whole.estimate, rtol=1e-9)
    np.testing.assert_allclose(resumed.covariance, whole.covariance, rtol=1e-9 if "paper" in case else 0.05)


@pytest.mark.parametrize("case", ["run", "sampler", "paper-run"])
def test_a_run_of_format_1_goes_on_with_new_samples(tmp_path, case):
    resumed, whole = resume(tmp_path, 1, case), call(case)
    np.testing.assert_allclose(resumed.std_error, whole.std_error, rtol=0.3)
    assert (np.abs(resumed.estimate - whole.estimate) < 4 * whole.std_error).all()
    assert np.isfinite(resumed.trace.mean).all()


@pytest.mark.parametrize("case", ["study", "paper"])
def test_a_study_of_format_1_keeps_its_outcomes_and_goes_on(tmp_path, case):
    with np.load(SAMPLES / f"checkpoint-1/{case}/save-1-rank-0.npz") as saved:
        covered, estimate = saved["ledger.covered"][0, 0, 0], saved["ledger.estimate"][0, 0, 0]
    resumed, whole = resume(tmp_path, 1, case), call(case)
    assert resumed.rows[0].coverage == covered.mean()
    np.testing.assert_array_equal(resumed.examples.estimate[0], estimate)
    assert resumed.row().error == pytest.approx(whole.row().error, rel=0.6)
    assert call(case, checkpoint=tmp_path / "saves").rows == resumed.rows  # now from format 2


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

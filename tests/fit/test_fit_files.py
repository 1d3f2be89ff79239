"""Files as people save them."""

import gzip
import re
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from site_samples import assert_pooled, pooled, save, simulate

from dsgt_mpi import InputError, fit

FORMULA = "y ~ x + g"
FIRST, SECOND = (site.replace({"g": {"b": "bé"}}) for site in simulate(sizes=[40, 40]))
FIRST = FIRST[["y", "x", "g", "z"]]
CLEAN = FIRST.to_csv(index=False)
REFERENCE = pooled(FORMULA, [FIRST, SECOND])


def fit_with(folder, content, name="site.csv", formula=FORMULA, **options):
    Path(folder, name).write_bytes(content.encode() if isinstance(content, str) else content)
    return fit(formula, [Path(folder, name), SECOND], **options)


def with_cell(line, column, text):
    rows = [row.split(",") for row in CLEAN.splitlines()]
    rows[line - 1][column] = text
    return "\n".join(map(",".join, rows)) + "\n"


@given(
    separator=st.sampled_from(",;\t|"),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    cell=st.sampled_from(["{}", '"{}"', " {} ", '" {}"']),
    title=st.sampled_from(["", "Ward report\n\n", "Export, 2024; y by x\nsep=,\n", "Report,,,\n,,,\n"]),
    gap=st.sampled_from(["", "\n", "  \n", ",,,\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    shout=st.booleans(),
    zipped=st.booleans(),
)
def test_every_way_of_saving_gives_the_clean_result(separator, end, cell, title, gap, encoding, shout, zipped):
    header, *rows = (separator.join(map(cell.format, line.split(","))) + "\n" for line in CLEAN.splitlines())
    gap = gap.replace(",", separator)
    text = "".join([title, header.upper() if shout else header, *rows[:5], gap, *rows[5:], gap])
    content = text.replace("\n", end).encode(encoding)
    with tempfile.TemporaryDirectory() as folder:
        result = fit_with(folder, gzip.compress(content) if zipped else content, "site.csv" + ".gz" * zipped)
    assert_pooled(result, REFERENCE)
    assert result.sites[0].rows_dropped == 0


def test_parquet_other_encodings_and_decomposed_accents(tmp_path):
    assert_pooled(fit_with(tmp_path, FIRST.to_parquet(), "site.PARQUET"), REFERENCE)
    assert_pooled(fit_with(tmp_path, CLEAN.encode("cp1252"), encoding="windows-1252"), REFERENCE)
    assert_pooled(fit_with(tmp_path, CLEAN.replace("é", "e\u0301"), "a [copy].csv"), REFERENCE)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (with_cell(7, 1, "?"), "site.csv, line 7, column 'x': '?' is not a number; if it means missing, pass --na '?'"),
        ("Title\n\n" + with_cell(7, 1, "?").replace("\n", "\n\n", 3), "site.csv, line 12, column 'x'"),
        (FIRST.assign(x="?").to_csv(index=False), "site.csv, line 2, column 'x': site 1 has numbers"),
        (with_cell(9, 1, "-inf"), "site.csv, line 9, column 'x': the value is infinite"),
        (FIRST.to_csv(index=False, sep=";", decimal=","), "has a decimal comma"),
        (with_cell(3, 1, '"1,234.5"'), "line 3, column 'x': '1,234.5' has a decimal comma or a thousands separator"),
        (FIRST.assign(x="01/02/2024").to_csv(index=False), "'01/02/2024' is a date"),
        (with_cell(5, 1, "1,5"), "site.csv, line 5: the cells do not match the header's 4 columns"),
        (with_cell(5, 3, '"open'), "site.csv, line 5: a quote is opened and never closed"),
        (with_cell(1, 1, "age"), "site.csv has no column 'x'; its columns are y, age, g, z"),
        (with_cell(1, 3, "x"), "site.csv has 2 columns named 'x'"),
        (CLEAN.partition("\n")[2], "site.csv has no column 'y', nor any other"),
        (CLEAN.encode("cp1252"), "not utf-8 text; pass its --encoding"),
        (FIRST.to_parquet(), "site.csv is not utf-8 text"),
        ("y,x,g\n", "no rows"),
        ("y,x,g", "no rows"),
        ("\n", "site.csv is empty"),
        ("", "site.csv is empty"),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else "bytes",
)
def test_faults_are_named(tmp_path, content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        fit_with(tmp_path, content)


@pytest.mark.parametrize(("cell", "na"), [("?", "?"), ("-999.0", -999), ("NA", []), ("", []), (" n/a ", ["?", "n/a"])])
def test_marks_for_missing_values(tmp_path, cell, na):
    result = fit_with(tmp_path, with_cell(7, 1, cell), na=na)
    assert_pooled(result, pooled(FORMULA, [FIRST.drop(5), SECOND]))
    assert result.sites[0].rows_dropped == 1


def test_a_stray_mark_is_no_level_even_far_down_a_file(tmp_path):
    (rows,) = simulate(sizes=[60_000])
    text = rows[["y", "ward"]].to_csv(index=False)
    with pytest.raises(InputError, match=r"line 60002, column 'ward': '\?'"):
        fit_with(tmp_path, text + "1,?\n", formula="y ~ C(ward)")
    result = fit_with(tmp_path, text + "1,other\n2,other\n", formula="y ~ C(ward)")
    assert (len(result.terms), result.terms[-1]) == (16, "C(ward)[T.other]")
    assert result.estimate[0] + result.estimate[-1] == pytest.approx(1.5)


def test_long_cluster_identifiers_stay_distinct(tmp_path):
    sites = simulate()
    files = save([site.assign(ward=site.ward + 10**18) for site in sites], tmp_path)
    np.testing.assert_allclose(
        fit(FORMULA, files, cluster="ward").std_error, fit(FORMULA, sites, cluster="ward").std_error
    )


def test_patterns_and_files_that_are_absent_or_given_twice(tmp_path):
    files = save([FIRST, SECOND], tmp_path)
    assert_pooled(fit(FORMULA, tmp_path / "site-*.csv"), REFERENCE)
    assert_pooled(fit(FORMULA, tmp_path / "site-{rank}.csv"), REFERENCE)
    (tmp_path / "link.csv").symlink_to(files[0])
    with pytest.raises(InputError, match=r"link.csv is given twice, also as .*site-0.csv"):
        fit(FORMULA, [*files, tmp_path / "link.csv"])
    with pytest.raises(InputError, match=r"absent\.csv: No such file"):
        fit(FORMULA, [*files, tmp_path / "absent.csv"])


def test_a_truncated_archive_is_not_half_read(tmp_path):
    with pytest.raises(InputError, match=r"cannot read .*site\.csv\.gz"):
        fit_with(tmp_path, gzip.compress(CLEAN.encode())[:-200], "site.csv.gz")

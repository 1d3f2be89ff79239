"""Files as people save them."""

import gzip
import re
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from site_samples import assert_pooled, pooled, save, simulate

import dsgt_mpi
from dsgt_mpi import InputError
from dsgt_mpi.sites.reading import delimited, opened, pieces

fit = partial(dsgt_mpi.fit, se="hc0")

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
        ("y;x;g\n1;1,250;a\n2;2,500;c\n", "line 2, column 'x': '1,250' has a decimal comma or a thousands"),
        ("y;x;g\n1,5;12;a\n2,5;1.250;c\n", "line 3, column 'x': '1.250' has a point, but other numbers"),
        (with_cell(5, 3, '"open').replace(",a,", ',a,"', 1), "a quote is opened and never closed"),
        (with_cell(3, 1, '"1,234.5"'), "line 3, column 'x': '1,234.5' has a decimal comma or a thousands separator"),
        (FIRST.assign(x="01/02/2024").to_csv(index=False), "'01/02/2024' is a date"),
        (with_cell(5, 1, "1,5"), "site.csv, line 5: the cells do not match the header's 4 columns"),
        (with_cell(5, 3, '"open'), "site.csv, line 5: a quote is opened and never closed"),
        (with_cell(1, 1, "age"), "site.csv has no column 'x'; its columns are y, age, g, z"),
        ("y,a name,5\n1,2,3\n", "no column 'x' or 'g'; check that it has a header"),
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
    from_files, from_frames = (fit(FORMULA, given, cluster="ward", se="cr1") for given in (files, sites))
    np.testing.assert_allclose(from_files.std_error, from_frames.std_error)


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


@pytest.mark.parametrize("separator", ";\t,")
def test_decimal_commas(tmp_path, separator):
    assert_pooled(fit_with(tmp_path, FIRST.to_csv(index=False, sep=separator, decimal=",")), REFERENCE)


@pytest.mark.parametrize(("mark", "thousands"), [(",", "."), (",", " "), (".", ",")])
def test_a_stated_decimal_mark_settles_thousands(tmp_path, mark, thousands):
    rows = FIRST.assign(x=(FIRST.x * 3000).round(1))
    text = rows.x.map("{:_g}".format).str.replace(".", mark).str.replace("_", thousands)
    rows.assign(x=text).to_csv(tmp_path / "site.csv", sep=";", decimal=mark)
    assert_pooled(fit(FORMULA, tmp_path / "site.csv", decimal=mark), pooled(FORMULA, [rows]))


@given(
    piece_bytes=st.integers(5, 600),
    notes=st.lists(
        st.sampled_from(["", "plain", 'a "quote"', "two\nlines, with, many, commas, in, them", "é"]), min_size=1
    ),
    gaps=st.integers(0, 25),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_pieces_may_end_anywhere(piece_bytes, notes, gaps, end):
    rows = FIRST.assign(x=FIRST.x.mask(FIRST.index < gaps), **{"note\n(free text)": np.resize(notes, len(FIRST))})
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as folder:
        patch.setattr(pieces, "PIECE_BYTES", piece_bytes)
        patch.setattr(delimited, "HEAD_BYTES", 200)
        result = fit_with(folder, rows.to_csv(index=False, na_rep="NA").replace("\n", end))
    assert_pooled(result, pooled(FORMULA, [rows, SECOND]))


@pytest.mark.parametrize("cell", ['"' + "long, " * 100_000 + '"', '5" nail'], ids=["600 kB", "inches"])
def test_odd_cells_in_a_column_that_is_not_used(tmp_path, cell):
    assert_pooled(fit_with(tmp_path, with_cell(5, 3, cell)), REFERENCE)


def test_an_archive_that_expands_without_end_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(opened, "HARMLESS_BYTES", 1 << 20)
    with pytest.raises(InputError, match="expands to over 100 times"):
        fit_with(tmp_path, gzip.compress(b"y,x,g\n" + b"1,2,a\n" * 1_000_000), "site.csv.gz")


def test_na_is_a_level_among_codes_and_in_frames_and_otherwise_named_as_missing(tmp_path):
    sites = [site.assign(g=site.g.map({"a": "AS", "b": "EU", "c": "NA"})) for site in simulate()]
    sites[1]["g"] = "NA"
    files = save(sites, tmp_path)
    for source in (sites, files):
        assert_pooled(fit(FORMULA, source), pooled(FORMULA, sites))
    assert fit(FORMULA, files, na="NA").coding.levels["g"] == ["AS", "EU"]

    sites = [site.replace({"g": {"AS": "Nan", "EU": "Phrae"}}) for site in sites]
    result = fit(FORMULA, save(sites, tmp_path))
    assert_pooled(result, pooled(FORMULA, [site[site.g != "NA"] for site in sites]))
    assert "NA was read as missing" in result.summary()
    assert fit("y ~ C(g, levels=['NA', 'Nan', 'Phrae'])", files).rows_used == 510
    assert fit(FORMULA, [sites[0].assign(g="Nan"), sites[2]], se="hc0").rows_used == 450


def test_the_faults_of_all_sites_and_columns_come_at_once(tmp_path):
    files = save([FIRST.assign(x=["?", *FIRST.x[1:]], y=["-", *FIRST.y[1:]]), SECOND.drop(columns="g")], tmp_path)
    with pytest.raises(InputError, match=r"column 'y'.*\n.*column 'x'.*\n.*site-1.csv has no column 'g'"):
        fit(FORMULA, files)


def test_escape_sequences_in_levels_stay_text():
    sites = [site.replace({"g": {"b": "b\x1b[2J"}}) for site in simulate()]
    result = fit(FORMULA, sites)
    assert "g[T.b\\x1b[2J]" in result.terms
    assert np.isfinite(result.predict(sites[0])).all()


def workbook(path, sheets):
    with pd.ExcelWriter(path) as writer:
        for name, rows in sheets.items():
            rows.to_excel(writer, sheet_name=name, startrow=2, startcol=1, index=False)
    return path


def test_a_spreadsheet_is_read_from_the_sheet_that_has_the_columns(tmp_path):
    path = workbook(tmp_path / "site.xlsx", {"About": pd.DataFrame({"x": ["a covariate"]}), "Data": FIRST})
    assert_pooled(fit(FORMULA, [path, SECOND]), REFERENCE)
    workbook(path, {"Old": SECOND, "New": FIRST, "Bad": FIRST.assign(x=[*FIRST.x[:-1], "high"])})
    assert_pooled(fit(FORMULA, [path, SECOND], sheet="New"), REFERENCE)
    for sheet, message in {None: "--sheet: Old, New, Bad", "Bad": "row 43, column 'x'", "X": "no sheet 'X'"}.items():
        with pytest.raises(InputError, match=message):
            fit(FORMULA, path, sheet=sheet)


@pytest.mark.parametrize("ending", ["dta", "sav"])
def test_value_labels_and_missing_codes(tmp_path, ending):
    import pyreadstat

    (rows,) = simulate(sizes=[90])
    coded = rows.assign(g=rows.g.map({"a": 2, "b": 1, "c": 99}), x=rows.x.astype(object))
    labels = {"g": {1: "low", 2: "high", 99: "refused"}, "ward": {0: "lowest"}}
    path = tmp_path / f"site.{ending}"
    coded.loc[:4, "x"] = "a" if ending == "dta" else -9.0
    if ending == "dta":
        pyreadstat.write_dta(coded, path, variable_value_labels=labels, missing_user_values={"x": ["a"]})
    else:
        pyreadstat.write_sav(coded.astype(float), path, variable_value_labels=labels, missing_ranges={"x": [-9]})
    expected = rows[5:].assign(g=pd.Categorical(rows.g[5:].map({"a": "high", "b": "low"}), ["low", "high"]))
    for mark in ("refused", 99):
        assert_pooled(fit("y ~ x + g + ward", path, na=mark), pooled("y ~ x + g + ward", [expected]))


def test_sas_transport_files_damaged_files_and_an_absent_library(tmp_path, monkeypatch):
    import pyreadstat

    pyreadstat.write_xport(FIRST, tmp_path / "site.xpt")
    assert_pooled(fit(FORMULA, [tmp_path / "site.xpt", SECOND]), REFERENCE)
    for ending in ("xlsx", "dta", "sas7bdat"):
        with pytest.raises(InputError, match=f"as a .{ending} file"):
            fit_with(tmp_path, CLEAN, f"site.{ending}")
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(InputError, match=r"dsgt-mpi\[files\]"):
        fit(FORMULA, tmp_path / "site.xpt")

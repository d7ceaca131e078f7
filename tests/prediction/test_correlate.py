"""`datapilot correlate`, its reader and its heat map."""

import csv
import gzip
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from datapilot.analysis.correlation import Observations, correlations
from datapilot.tables.untyped import numbers_in, read_any_table
from tests.prediction.examples import csv_of, rows_of
from tests.report.reading import saved
from tests.support.browser import chromium, visiting
from tests.support.tools import CORPUS, needs_corpus

# Within each input more threads are quicker. Overall they look slower, as the large input got more of them.
THREADS, SECONDS = (1, 2, 3, 6, 7, 8), (30, 20, 10, 300, 200, 100)
SWEEP = [
    {"step": "ALIGN", "input_bytes": 1000 if seconds < 100 else 9000, "cpus": 8, "threads": threads}
    | {"work_seconds": seconds, "full_seconds": seconds + 1, "status": "completed"}
    for threads, seconds in zip(THREADS, SECONDS, strict=True)
]


def found_by(bench, *arguments):
    rows = rows_of(bench("correlate", *arguments, "--format", "json"))
    return {(row["step"], row["input"], row["feature"]): (row["pearson"], row["spearman"], row["n"]) for row in rows}


@pytest.mark.parametrize("in_ledger", [True, False])
def test_each_step_overall_and_within_each_input(bench, in_ledger):
    table = bench.write("jobs.csv", csv_of([*SWEEP, SWEEP[0] | {"status": "failed", "threads": 99}]))
    if in_ledger:
        bench("import", table)
    found = found_by(bench) if in_ledger else found_by(bench, table)
    # The ranks differ by 2, 0, 2, 2, 0, 2.
    spearman = 1 - 6 * 16 / (6 * 35)
    assert found["ALIGN", None, "threads"] == pytest.approx((statistics.correlation(THREADS, SECONDS), spearman, 6))
    assert found["ALIGN", None, "cpus"] == (None, None, 6)
    assert [figures for (_, name, _), figures in found.items() if name] == [pytest.approx((-1, -1, 3))] * 2
    assert {feature for _, _, feature in found} == {"input_bytes", "cpus", "threads"}


def test_any_table_with_any_target(bench):
    table = bench.write("t.csv", "Tool runs\n\nsample;Reads;Time taken;odd\na;1;2,5;1\na;2;5;2\na;;9;x\na;4;10;3\n")
    result = bench("correlate", table, "--target", "Time taken", "--input", "sample", "--format", "json")
    assert [(row["input"], row["feature"], row["n"]) for row in rows_of(result)] == [
        (None, "reads", 3),
        ("a", "reads", 3),
    ]
    assert rows_of(result)[0]["pearson"] == pytest.approx(1)
    assert "line 6: odd 'x' is not a number" in result.stderr


def test_the_exported_json_gives_what_the_ledger_does(bench):
    bench("import", bench.write("jobs.csv", csv_of(SWEEP)))
    bench("export", "--level", "job", "-o", exported := bench.folder / "jobs.json")
    found = found_by(bench, exported)
    assert found["ALIGN", None, "threads"][0] == pytest.approx(statistics.correlation(THREADS, SECONDS))
    assert {feature for _, _, feature in found} == {"input_bytes", "cpus", "threads"}


def test_a_typed_job_table_may_mix_its_spellings(bench):
    table = bench.write("t.csv", "step,input_bytes,work_seconds\nA,512,30\nA,1 KB,1m\nA,2 KB,0:02:00\n")
    assert found_by(bench, table) == {("A", None, "input_bytes"): pytest.approx((1, 1, 3))}


def test_steps_are_shown_by_as_much_of_their_names_as_tells_them_apart(bench):
    steps = ("RNA:A:STATS:INDEX", "RNA:B:STATS:INDEX", "RNA:B:SORT")
    table = bench.write("t.csv", "step,reads,s\n" + "".join(f"{step},1,2\n" for step in steps))
    shown = [line.split()[0] for line in bench("correlate", table).stdout.splitlines()[2:]]
    assert shown == ["A:STATS:INDEX", "SORT", "B:STATS:INDEX"]


def test_row_numbers_as_r_writes_them_are_skipped(bench):
    table = bench.write("t.tsv", '"reads"\t"runtime"\n"1"\t9\t1\n"2"\t5\t3\n"3"\t1\t5\n')
    assert found_by(bench, table) == {("(all)", None, "reads"): pytest.approx((-1, -1, 3))}


@pytest.mark.parametrize(
    ("table", "flags", "message"),
    [
        ("a,b\n1,2\n", (), "choose with --target: a, b"),
        ("a,b\n1,2\n", ("--target", "c"), "has no column 'c'; it has a, b"),
        ("a,runtime\n1,2\n2,slow\n", (), "line 3: runtime 'slow' is not a number"),
        ('a,runtime\n1,"2,345"\n', (), "is ambiguous"),
        ("a,a,runtime\n1,2,3\n", (), "the column a appears twice"),
        ('{"a": 1, "runtime": 2}', (), "holds no list of rows"),
        ('[{"a": 1, "runtime": 2},\n{"a": 2, "runtime": "slow"}]', (), "line 2: runtime 'slow' is not a number"),
        ("1,2\n3,4\n", (), "needs a header"),
        ("a,runtime\nx,2\n", (), "no row that gives both runtime and a feature"),
    ],
)
def test_a_table_that_cannot_be_used_says_why(bench, table, flags, message):
    assert message in str(bench("correlate", bench.write("t.csv", table), *flags, status=1).exception)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (("1,234", "0,5"), [1.234, 0.5]),
        (("1,234", "1,234,567"), [1234, 1234567]),
        (("1.234", "1.234.567"), [1234, 1234567]),
        (("1.234", "NA"), [1.234, None]),
        (("1m 30s", "250ms"), [90, 0.25]),
        (("1.5 KB", "0"), [1536, 0]),
        (("1-00:00:01", "01:30:00", "00:15.5", "2 days, 0:00:00"), [86_401, 5400, 15.5, 172_800]),
        (("2K", "0.5M", "0"), [2048, 524288, 0]),
        (("$1,200.50", "-$3", "4 $"), [1200.5, -3, 4]),
        (("1.200 €", "0,5 €"), [1200, 0.5]),
        (("98.5%", "-"), [98.5, None]),
        (("2024-05-01", "2024-05-02"), None),
    ],
)
def test_a_columns_spelling_is_settled_by_all_its_cells(bench, cells, expected):
    table = read_any_table(bench.write("t.tsv", "name\tx\n" + "".join(f"job\t{cell}\n" for cell in cells)))
    columns, (note,) = numbers_in(table)
    assert columns == ({"x": expected} if expected else {})
    assert note.endswith("numbers: name." if expected else "numbers: name, x.")


def test_spaces_in_the_header_and_a_row_of_totals(bench, caplog):
    table = read_any_table(bench.write("t.csv", " step , a , b \nx,1,2\ny,3,4\nTotal,4,6\n"), named=["step"])
    assert numbers_in(table).columns == {"a": [1, 3], "b": [2, 4]}
    assert "Line 4 holds totals" in caplog.text


@given(st.lists(st.tuples(st.none() | st.integers(0, 5), st.integers(0, 10**12)), min_size=1, max_size=20))
def test_coefficients_agree_with_scipy_despite_ties_and_gaps(pairs):
    feature, elapsed = zip(*pairs, strict=True)
    found = correlations(Observations("t", elapsed, {"x": feature}, ["s"] * len(pairs), [None] * len(pairs)))
    known = [pair for pair in pairs if pair[0] is not None]
    sides = list(zip(*known, strict=True))
    if len(known) < 3 or min(len(set(side)) for side in sides) == 1:
        assert [one[3:] for one in found] == ([(None, None, len(known))] if known else [])
    else:
        expected = (statistics.correlation(*sides), stats.spearmanr(*sides).statistic, len(known))
        assert found[0][3:] == pytest.approx(expected, abs=1e-3)


@needs_corpus
def test_the_galaxy_table(bench):
    path = CORPUS / "slurm/runtime/galaxy-bwa-mem.csv.gz"
    with gzip.open(path, "rt") as file:
        pairs = [(float(r["ref_file"]), float(r["runtime"])) for r in csv.DictReader(file) if r["ref_file"]]
    sides = list(zip(*pairs, strict=True))
    expected = (statistics.correlation(*sides), stats.spearmanr(*sides).statistic, len(pairs))
    assert found_by(bench, path)["(all)", None, "ref_file"] == pytest.approx(expected)


def test_the_heat_map_draws_offline_and_keeps_names_as_text(bench):
    table = bench.write("jobs.csv", csv_of([row | {"step": "<b>%{z}</script>"} for row in SWEEP]))
    page_file = bench.folder / "map.html"
    bench("correlate", table, "-o", page_file)
    with chromium() as browser, visiting(browser, page_file.as_uri(), height=1200, offline=True) as page:

        def cells(section):
            return page.locator(f"#{section} tbody td").all_text_contents()

        assert f"{statistics.correlation(THREADS, SECONDS):.2f}" in cells("overall")
        assert page.locator("#overall tbody th").text_content().startswith("<b>%{z}</script>")
        page.get_by_text("Spearman", exact=True).first.click()
        assert "0.54" in cells("overall")
        assert cells("within") == ["-1.00", "-1.00"]
        assert page.locator("#figures tbody tr").count() == 5
        page.reload()
        assert {"0.54", "Spearman's correlation with"} <= {
            text[:27] for text in saved(page, page.locator("#overall"), "SVG")
        }


def test_the_heat_maps_headings_stay_in_view_and_namesakes_apart(bench):
    steps = [f"MAIN:FLOW_{number}:SORT" for number in range(40)]
    bench(
        "correlate",
        bench.write("jobs.csv", csv_of([row | {"step": step} for step in steps for row in SWEEP])),
        "-o",
        bench.folder / "map.html",
    )
    with chromium() as browser, visiting(browser, (bench.folder / "map.html").as_uri(), height=600) as page:
        page.locator("#overall tbody th", has_text="FLOW_39:SORT").scroll_into_view_if_needed()
        assert 0 < page.locator("#overall thead th").first.bounding_box()["y"] < 600

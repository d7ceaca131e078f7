from datapilot.report import rendering


def test_labels_select_runs_and_the_others_are_not_in_the_file(study):
    result = study("report", "-o", "blob.html", "--storage", "blob")
    html = (study.folder / "blob.html").read_text()
    assert (result.stdout, result.stderr) == ("", "Wrote blob.html, with 3 runs.\n")
    assert "blob-1" in html
    assert "nfs-1" not in html


def test_labels_that_match_nothing_leave_an_earlier_report_alone(study):
    earlier = study.write("earlier.html", "last week")
    result = study("report", "-o", earlier, "--storage", "tape", check=False)
    assert result.returncode == 1
    assert "no run has these labels" in result.stderr
    assert earlier.read_text() == "last week"


def test_a_place_that_cannot_be_written_is_named(study):
    result = study("report", "-o", "nowhere/report.html", check=False)
    assert result.returncode == 1
    assert "cannot write nowhere/report.html: No such file or directory" in result.stderr


def test_an_empty_ledger_gives_a_page_that_says_how_to_start(site):
    result = site("report", "-o", "-")
    assert "There are no runs yet" in result.stdout
    assert "datapilot import" in result.stderr


def test_no_script_could_end_its_own_element():
    """Scripts are inlined as they are, and plotly.js changes with its package."""
    for name, path in rendering.assets().items():
        text = path.read_text().lower()
        assert "</script" not in text, name
        assert "<!--" not in text, name


def test_a_suffix_that_promises_another_format_is_refused(study):
    for command in ("report", "cluster", "correlate"):
        result = study(command, "-o", "figure.PDF", check=False)
        assert (result.returncode, "writes HTML, not .pdf" in result.stderr) == (2, True)
    assert not (study.folder / "figure.PDF").exists()

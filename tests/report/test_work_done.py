"""A view reads what it shows, and no more of the ledger."""

import random

import pytest

from datapilot.analysis import run_values
from datapilot.identity import attempts
from datapilot.metrics import explanations
from datapilot.metrics.exporter import Exporter, plain
from datapilot.metrics.folding import Limits
from datapilot.model.records import Job, Quality
from datapilot.report import run_jobs, run_page, where_to_run
from datapilot.server.service import Service
from datapilot.store import job_pages, jobs, rankings, runs, selection, summary
from datapilot.store.ledger import Ledger
from datapilot.store.settle import settled
from tests.comparing import examples
from tests.comparing.conftest import desk  # noqa: F401
from tests.comparing.examples import START, run
from tests.support.site import Samples
from tests.support.tools import wait_for


@pytest.fixture
def ledger(desk):  # noqa: F811
    with Ledger(desk.site.data_dir) as opened:
        yield opened


def watch(monkeypatch, module, name):
    """What each call returned."""
    returned, real = [], getattr(module, name)

    def watched(*arguments):
        returned.append(real(*arguments))
        return returned[-1]

    monkeypatch.setattr(module, name, watched)
    return returned


def test_a_pipeline_for_each_job_leaves_the_oldest_of_them_unread(desk, ledger, monkeypatch):  # noqa: F811
    desk.add(examples.runs([10, 11], storage="blob"), examples.runs([20, 21]))
    desk.add(*(run(5, name=f"lone{n}", pipeline=f"tool{n}") for n in range(700)))
    desk.add(run(5, pipeline="tool0", status="failed"), run(5, pipeline="never", status="failed"))
    tried = watch(monkeypatch, rankings, "tried")
    said = desk("compare")
    shown = {line.partition(",")[0] for line in said.stdout.splitlines() if line.endswith("Wall time")}
    assert shown == {"rna", "tool0", *(f"tool{n}" for n in range(681, 700))}
    assert "This shows 21 of 701 pipelines" in said.stderr
    assert "Left out as failed, unfinished, excluded or counted in another run: 2 runs" in said.stderr
    assert len(tried[0]) < 310
    assert len(desk.compare()) == 702
    with settled(ledger) as db:
        chosen = selection.oldest_first(db, selection.newest_of_each_group(db, {}, 9))
        assert selection.providers(db) == [("hpc", "blob"), ("hpc", "nfs")]
    assert [one.labels.pipeline for one in chosen] == [*["rna"] * 4, "tool697", "tool698", "tool699", "tool0", "never"]


def test_a_pipeline_that_failed_lately_is_shown_behind_any_number_that_never_succeeded(desk):  # noqa: F811
    desk.add(*(run(5, name=f"lone{n}", pipeline=f"tool{n}") for n in range(400)))
    desk.add(run(5, pipeline="tool0", status="failed"))
    desk.add(*(run(5, name=f"bad{n}", pipeline=f"never{n}", status="failed") for n in range(400)))
    assert "tool0," in desk("compare").stdout


def test_the_front_page_ranks_again_only_where_a_run_has_ended(desk, ledger, monkeypatch):  # noqa: F811
    def means(filters):
        ranked.clear()
        with settled(ledger) as db:
            workloads = where_to_run.document(db, filters, memory)["workloads"]
        return [one["rankings"][-1]["rows"][0]["mean"] for one in workloads], [one["title"] for one in ranked]

    desk.add(examples.runs([3600], pipeline="atac"), examples.runs([7200]))
    ranked, memory, both = watch(monkeypatch, where_to_run, "_workload"), {}, ["atac, 8 samples", "rna, 8 samples"]
    assert means({}) == ([3600, 7200], both)
    assert means({"pipeline": "atac"}) == ([3600], both[:1])
    desk.add(examples.runs([14400]))
    assert means({}) == ([3600, 10800], both[1:])
    # The first pattern that fits gives the price.
    desk.price("{compute: {'h*': {instance_hour: 1}, '*c': {instance_hour: 2}}}")
    assert means({}) == ([1, 3], both)
    desk.price("{compute: {'*c': {instance_hour: 2}, 'h*': {instance_hour: 1}}}")
    assert means({}) == ([2, 6], both)


def test_a_ready_exporter_has_ranked_the_front_page_and_read_no_jobs_twice(desk, monkeypatch):  # noqa: F811
    desk.add(examples.runs([3600, 7200]))
    desk.price("{compute: {hpc: {instance_hour: 2}}}")
    read = watch(monkeypatch, run_values, "node_uses")
    service = Service(desk.site.data_dir, desk.site.spool_dir, Limits())
    service.start()
    try:
        wait_for(lambda: service.problem is None, "the exporter")
    finally:
        service.stop()
    (workload,) = service.rankings[False].document["workloads"]
    assert (workload["rankings"][-1]["rows"][0]["mean"], len(read)) == (3, 2)


@pytest.mark.parametrize("seed", range(5))
def test_some_of_many_namesakes_get_the_labels_that_they_have_among_all(desk, ledger, seed):  # noqa: F811
    rng, made = random.Random(seed), []
    for number in range(80):
        name, status = rng.choice(["sort"] * 9 + ["sort #2"]), rng.choice(["completed", "completed", "failed"])
        began, span = START + rng.randrange(900), rng.choice([5, 200])
        made.append(
            Job(str(number), name, rng.choice("AB"), status, {"full_seconds": span}, rng.choice([None, 1, 2]))._replace(
                submitted_at=began,
                ended_at=began + span,
                on_failure=rng.choice([None, "retry", "ignore"]),
                quality=rng.choice([Quality.ROUNDED, Quality.MEASURED]),
            )
        )
    desk.add(run(1000, name="r"))
    with ledger.writing() as db:
        jobs.save(db, number := runs.id_of(db, "r"), [jobs.Row(job, (job,)) for job in made])
        some = rng.sample(attempts.link_attempts(jobs.of_run(db, number)), 30)
        assert job_pages.Attempts(db, number).at([(one.job.name, one.job.id) for one in some]) == some


def test_a_page_links_namesakes_once_and_reads_only_the_listed_ones_whole(desk, ledger, monkeypatch):  # noqa: F811
    made = [examples.job(work_seconds=n)._replace(name="sort", submitted_at=START + n) for n in range(1, 61)]
    desk.add(run(100, *made[:-1], made[-1]._replace(status="failed"), name="r", status="failed"))
    for limit in ("MAX_JOBS_LISTED_WHOLE", "MAX_JOBS_LISTED"):
        monkeypatch.setattr(run_jobs, limit, 5)
    with settled(ledger) as db:
        linked, whole = watch(monkeypatch, attempts, "_chains"), watch(monkeypatch, jobs, "_job_from")
        html = run_page.render(db, summary.summary_of(db, runs.id_of(db, "r")), "../", run_jobs.Wanted("sort #7"))
    assert '["sort #7",1,' in html
    assert '["sort #60",1,' in html
    assert (sum(map(len, linked)), len(whole)) == (60, 7)


def test_runs_are_explained_a_few_at_a_time_and_keep_their_words_meanwhile(desk, ledger, monkeypatch):  # noqa: F811
    def scrape():
        explained.clear()
        answers = Samples.parse(b"".join(plain(exporter.gzip_members(ledger))).decode()).where(explanations.ANSWER.name)
        return {one.labels["run"] for one in answers}, [one.run.labels.run for one in explained]

    desk.add(run(10, name="a"), run(10, name="b"))
    monkeypatch.setattr(explanations, "JOBS_PER_SCRAPE", 1)
    explained, exporter = watch(monkeypatch, explanations, "explain"), Exporter(desk.site.spool_dir, Limits())
    assert scrape() == ({"a", "b"}, ["b", "a"])
    desk.add(run(10, name="c"))
    assert [scrape() for _ in range(4)] == [({"a", "b", "c"}, turn) for turn in (["c"], ["b"], ["a"], [])]


@pytest.mark.parametrize(
    "command", ["correlate --pipeline atac", "export --status failed", "export --until 2000-01-01"]
)
def test_a_command_loads_only_the_runs_that_it_is_asked_for(desk, monkeypatch, command):  # noqa: F811
    early = run(10, examples.job(work_seconds=3, cpus=1), name="early", pipeline="atac", status="failed")
    early[0] = early[0]._replace(record=early[0].record._replace(started_at=9e8))
    desk.add(early, examples.runs([10, 20, 30]))
    loaded = watch(monkeypatch, summary, "_summary_from")
    assert desk(*command.split()).exit_code == 0
    assert [one.labels.run for one in loaded] == ["early"]

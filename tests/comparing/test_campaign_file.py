"""A sweep as a campaign: its further axes, remotes, `repeats: auto`, and what a dry run foretells."""

import json
import os
import random
import shutil
import subprocess
import sys

import pytest

from benchmarks import racing
from datapilot.analysis.racing import Race, alpha_of
from datapilot.errors import DatapilotError, InputError
from datapilot.model.records import Labels
from datapilot.sweep import executors, page_cache
from datapilot.sweep.definition import read_definition
from datapilot.sweep.trials import Grid
from tests.comparing.test_sweep import GRID, dry_run
from tests.support.rclone import use_release, webdav
from tests.support.slurm import slurm_cluster
from tests.support.tools import DATAPILOT, PROJECT, tool

AUTO = GRID + "  storage: {a: ., b: ., c: .}\n  repeats: auto\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GRID + "  compute: [a, b]\n", "line 4: compute must hold lines such as"),
        (GRID + "  compute:\n    a: local\n    b: short\n", "line 6: b 'short' is not an option"),
        (GRID + "  compute: {a: local}\ncompute: b\n", "line 4: compute is already set on line 5"),
        (GRID + "  storage:\n    a: az:box\n", "line 5: for a remote, write"),
        (GRID + "  storage:\n    a: {remote: ':s3,secret=hush:b'}\n", "line 5: remote must be NAME:PATH[^:]*$"),
        (GRID + "  storage:\n    a: {remote: 'r:', flags: -v}\n", "line 5: each of Rclone's flags must be a long"),
        (GRID + "  storage:\n    a: {remote: 'r:', flags: --vfs-cache-mode off}\n", "line 5: .* writes or full"),
        (GRID + "  parameters:\n    dir: [1]\n", "line 5: a parameter cannot be called dir"),
        (GRID + "  parameters:\n    k: [1, '']\n", "line 5: the tag k has no value"),
        (GRID + "  cpus: [1, 2]\n  leave_out:\n    - {cpus: 3}\n", "line 6: the grid has no cpus '3'; it has 1, 2"),
        (GRID + "  cpus: [1, 2]\n  leave_out:\n    - {cores: 1}\n", "line 6: the grid has no 'cores'"),
        (GRID + "  cpus: [1, 2]\n  leave_out:\n    - {cpus: [1, 2]}\n", "line 6: this leaves out every trial"),
        (GRID + "stage_inputs: yes\n", "line 4: stage_inputs is about the inputs"),
        (GRID + "margin: 5%\n", "line 4: margin needs 'repeats: auto'"),
        ("pipeline: p\ngrid: {parameters: {k: 1}}\ncommand: echo $SWEEP_KK\n", r"line 3: command uses \$SWEEP_KK"),
        (AUTO, "line 5: repeats: auto needs a budget"),
        (AUTO + "budget: 5\n", "line 6: the budget must be from 6 trials"),
        (AUTO + "budget: {time: 90}\n", "line 6: time '90' needs a length and a unit"),
        (AUTO + "budget: 1h\nmargin: 5\n", "line 7: margin '5' must be from 0% to 100%"),
        (AUTO + "budget: 1h\nby: tool\n", "line 7: by 'tool' is not one of"),
    ],
)
def test_a_mistake_is_refused_with_its_line(site, text, message):
    with pytest.raises(InputError, match=message):
        read_definition(str(site.write("s.yaml", text)))


def test_a_released_files_trials_keep_their_keys(site):
    """The key was printed by the first release, for the same file at the same path."""
    sweep = read_definition(str(site.write("s.yaml", GRID + "  cpus: 2\n  storage: {x: /x}\n")))
    grid = Grid(sweep._replace(path="/s.yaml"), Labels(compute="local"), None, False, "/spool")
    assert [trial.key for trial in grid.round(1)] == ["33062a0ee6ff"]


def test_axes_multiply_less_what_is_left_out(desk):
    text = "command: 'true'\ngrid:\n  pipeline: [rna, dna]\n  compute: {here: local, also: local}\n  repeats: 1\n"
    text += (
        "  parameters: {Tool: [star, bwa]}\n  leave_out: [{pipeline: dna, tool: star}, {compute: also, tool: bwa}]\n"
    )
    assert sorted((row["pipeline"], row["compute"], row["parameters"]["tool"]) for row in dry_run(desk, text)) == [
        *(("dna", "here", "bwa"), ("rna", "also", "star"), ("rna", "here", "bwa"), ("rna", "here", "star"))
    ]


@pytest.fixture
def pretend(desk, monkeypatch):
    """Runs a sweep whose trials only leave an outcome. `seconds` gives a trial's time, or None to fail it."""

    def sweep(text, seconds, *flags, stop_after=None):
        ran = []

        def run_here(trial, _script, state, _lock):
            if len(ran) == stop_after:
                raise KeyboardInterrupt
            ran.append(trial)
            took = seconds(trial)
            state.log(trial).touch()
            state.outcome(trial).write_text("0" if took else "1")
            state.wall_file(trial).write_text(str(took or 1))

        monkeypatch.setattr(executors, "_run_here", run_here)
        monkeypatch.setattr("signal.signal", lambda *_: None)
        return ran, desk("sweep", desk.site.write("s.yaml", text), *flags).stderr

    return sweep


def by_storage(**levels):
    return lambda trial: (level := levels[trial.labels.storage]) and level * (1 + 0.01 * (trial.repeat % 3))


def test_auto_drops_the_slow_stops_at_the_margin_and_carries_on_after_an_interruption(desk, pretend):
    text, times = AUTO + "budget: 60\nmargin: 5%\n", by_storage(a=10, b=10.01, c=30)
    assert len(dry_run(desk, text)) == 6
    first, _ = pretend(text, times, stop_after=5)
    assert [row["status"] for row in dry_run(desk, text)] == ["succeeded"] * 5 + ["to run"]
    rest, said = pretend(text, times)
    storages = [trial.labels.storage for trial in first + rest]
    assert len({trial.key for trial in first + rest}) == len(storages)
    assert (storages.count("c"), storages.count("a") == storages.count("b") < 8) == (2, True)
    assert "c gets no more trials" in said
    assert "local / a is within 5% of the best" in said
    assert pretend(text, times)[0] == []
    assert len(pretend(text, times, "--restart")[0]) == len(storages)


@pytest.mark.parametrize(("budget", "trials"), [("11", 11), ("{trials: 60, time: 75s}", 8)])
def test_auto_keeps_to_its_budget_and_claims_no_winner(pretend, budget, trials):
    ran, said = pretend(f"{AUTO}budget: {budget}\n", by_storage(a=10, b=10, c=10))
    assert (len(ran), "the budget is spent" in said, "is best" in said) == (trials, True, False)


def test_a_new_start_of_auto_spends_nothing_on_failed_trials(desk, pretend):
    text, ran = AUTO + "budget: 12\n", []

    def seconds(trial):
        ran.append(trial.labels.storage)
        return by_storage(a=10, b=10, c=None)(trial)

    pretend(text, seconds, stop_after=4)
    for _ in range(2):
        with pytest.raises(DatapilotError, match="3 of 12 trials failed"):
            pretend(text, seconds)
        assert (len(ran), ran.count("c")) == (12, 3)
        # As of a trial that Slurm killed.
        next(file for file in desk.site.folder.glob("s.state/*.status") if file.read_text() == "1").unlink()
    assert "to run" not in {row["status"] for row in dry_run(desk, text)}


def test_auto_races_a_parameter_only_when_asked(pretend):
    text = GRID + "  parameters: {tool: [quick, slow]}\n  repeats: auto\nbudget: 20\n"
    with pytest.raises(InputError, match="add 'by: NAME'"):
        pretend(text, None)
    ran, said = pretend(text + "by: tool\n", lambda t: t.repeat + (100 if t.group["tool"] == "quick" else 200))
    assert (len(ran), "quick is best" in said) == (4, True)


def test_a_provider_that_mostly_fails_is_given_up_and_beats_nobody():
    race = Race("ab")
    for quick in (1.0, 1.01, None, None):
        race.add("a", quick), race.add("a", None), race.add("b", 5 + (quick or 0) / 100)
        race.judge()
    assert race.contenders == ["b"]


def test_repeated_looks_keep_the_error_rate_and_save_runs():
    assert sum(map(alpha_of, range(1, 10_000))) < 0.05
    design = racing.DESIGNS["4 providers"]
    assert racing.score(design._replace(slower=(1, 1)), 7, 100).best_dropped <= 0.05
    runs, right, _ = racing.score(design, 8, 100)
    assert (runs < 10, right > 0.95) == (True, True)


def test_a_margin_rarely_settles_for_a_provider_that_is_worse_by_more():
    dice = random.Random(9)
    races = [racing.raced(2, lambda n: (1, 1.11)[n] * dice.lognormvariate(0, 0.1), 30, 0.1) for _ in range(100)]
    assert sum(race.is_over and race.contenders[0] == 1 for race in races) <= 5


def test_a_dry_run_adds_up_time_and_cost_from_the_ledger(desk):
    rows = "".join(f"r{n},p,local,a,2025-01-0{n}T00:00:00Z,{wall}\n" for n, wall in ((1, 1700), (2, 1900)))
    text = GRID + "  storage: {a: ., b: .}\n  repeats: 2\n"
    file = desk.site.write("s.yaml", text)
    assert "time and cost are unknown" in desk("sweep", file, "--dry-run").stderr
    assert not desk.site.data_dir.exists()
    desk("import", desk.site.write("old.csv", "run,pipeline,compute,storage,started_at,wall_seconds\n" + rows))
    desk.price("{currency: EUR, compute: {local: {instance_hour: 3, instances: 1}}}")
    said = desk("sweep", file, "--dry-run").stderr
    assert "They would take about 2.0 h" in said
    assert (
        "For 2 trials, that is the time of the same work on other settings. 2 of them would cost about 3.00 EUR" in said
    )


def resident_pages(path):
    command = [tool("fincore"), "--noheadings", "--output=PAGES", path]
    return int(subprocess.check_output(command))


def test_inputs_leave_the_page_cache_and_come_back(site):
    file = site.write("reads/a.fq", os.urandom(2**20))
    kind = subprocess.check_output(["stat", "--file-system", "--format=%T", file], text=True).strip()
    page_cache.prepare("cold", str(file.parent))
    # A file in memory has nowhere else to be.
    assert resident_pages(file) == 0 or kind == "tmpfs"
    page_cache.prepare("warm", str(file))
    assert resident_pages(file) == 2**20 // os.sysconf("SC_PAGESIZE")


def test_trials_run_here_and_in_slurm_on_a_disk_and_a_fresh_mount(desk):
    site = desk.site
    use_release(site, "rclone-current")
    site.write("reads/it's.fq", "ACGT")
    command = 'cat "$SWEEP_INPUT"/* "$SWEEP_INPUT"/* >"$SWEEP_DIR/out"; echo 12 >"$SWEEP_WORK/x"; '
    command += 'echo "$SWEEP_COMPUTE ${SLURM_CPUS_PER_TASK-} $SWEEP_SIZE ${RCLONE_BUFFER_SIZE-} '
    command += '$(stat -fc%T "$SWEEP_INPUT")" >>told'
    grid = {"inputs": {"1": "reads"}, "compute": {"here": "local", "big": ["-c 3"]}, "parameters": {"size": "x y"}}
    grid |= {"storage": {"disk": ".", "drive": {"remote": "store:", "flags": "--buffer-size 1M"}}, "repeats": 1}
    grid["leave_out"] = {"compute": "here", "storage": "drive"}
    text = json.dumps({"pipeline": "p", "command": command, "grid": grid, "stage_inputs": "yes"}, indent=1)
    with slurm_cluster() as cluster, webdav(site, prefix=cluster.command()) as remote:

        def sweep(text, *flags):
            line = cluster.command(DATAPILOT, "sweep", site.write("may.yaml", text), "--format=json", *flags)
            return subprocess.run(
                line, env=cluster.environment(site.environment), capture_output=True, text=True, check=False
            )

        assert "compute big: sbatch failed" in sweep(text.replace("-c 3", "--partition=none")).stderr
        assert "does not take --bufer-size" in sweep(text.replace("buffer-size 1M", "bufer-size 1M")).stderr
        assert "no remote called stor;" in sweep(text.replace("store:", "stor:")).stderr
        assert not (site.folder / "may.state").exists()
        result = sweep(text)
        assert result.returncode == 0, [log.read_text() for log in site.folder.glob("may.state/*.log")]
        assert "big / drive have changed" in sweep(text.replace("size 1M", "size 2M"), "--dry-run").stderr
        assert [*remote.folder.iterdir(), *site.folder.glob("**/sweep-*")] == []
    told = sorted(line.rpartition(" ") for line in (site.folder / "told").read_text().splitlines())
    assert [(start, kind.startswith("fuse")) for start, _, kind in told] == [
        *(("big 3 x y ", False), ("big 3 x y 1M", True), ("here  x y ", False))
    ]
    runs = site.runs()
    for trial in json.loads(result.stdout):
        run = runs.pop(trial["run"])
        assert (run["input_bytes"], run["intermediate_bytes"], run["output_bytes"]) == (4, 3, 8)
        assert run["tags"] == {"campaign": "may", "size": "x y"}
        assert run["wall_seconds"] == pytest.approx(trial["wall_seconds"], abs=1e-4)
        assert run["rclone_transferred_bytes"] == (None if run["storage"] == "disk" else pytest.approx(14, abs=2))
    assert runs == {}


def test_the_example_at_its_smallest_runs_nextflow_on_the_encrypted_remote(site):
    tool("nextflow"), tool("bwa"), use_release(site, "rclone-current")
    for name in ("campaign", "nextflow"):
        shutil.copytree(
            PROJECT / "examples" / name, site.folder / name, ignore=shutil.ignore_patterns("data", "*.state")
        )
    file = site.folder / "campaign/campaign.yaml"
    for samples in "12":
        subprocess.run(
            [sys.executable, site.folder / "nextflow/make_data.py", file.with_name("data") / samples, "1"], check=True
        )
    assert len(read_definition(str(file)).points) == 8
    rules = "    - {compute: slurm}\n    - {storage: [disk, drive]}\n    - {samples: 2}\n  repeats: 1"
    lines = file.read_text().replace("  repeats: auto", rules).replace("100k", "100M").splitlines()
    file.write_text("\n".join(line for line in lines if not line.startswith(("budget", "margin"))))
    environment = site.environment | {"NXF_HOME": str(site.folder / "home"), "NXF_OFFLINE": "true", "no_proxy": "*"}
    result = subprocess.run([file.with_name("run.sh")], env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, [result.stderr, *(log.read_text() for log in site.folder.glob("campaign/*/*.log"))]
    (run,) = site.runs().values()
    assert (run["storage"], run["input_files"], run["output_files"], run["failed_jobs"]) == ("vault", 3, 7, 1)
    assert run["rclone_transferred_bytes"] > run["output_bytes"]
    assert None not in [job["full_seconds"] for job in site.show(run["run"])["job_details"]]
    assert len(run["tags"]["version"]) == 10

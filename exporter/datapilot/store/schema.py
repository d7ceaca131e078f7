"""The ledger's tables. A released migration never changes: add another to the list."""

import sqlite3

from datapilot.model.measures import JOB_COLUMNS
from datapilot.store import from_format1

APPLICATION_ID = 0x44504C54  # "DPLT"

MIGRATIONS = (
    """
    CREATE TABLE runs (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        run TEXT NOT NULL UNIQUE,
        pipeline TEXT NOT NULL,
        compute TEXT NOT NULL,
        storage TEXT NOT NULL,
        samples TEXT NOT NULL,

        -- How later records and files find the run, whatever it has been relabelled to.
        run_id TEXT UNIQUE,
        launch TEXT,
        given_name TEXT,
        given_labels TEXT NOT NULL DEFAULT '{}',
        source TEXT,

        -- What a wrapper, an engine or the user stated.
        stated_status TEXT,
        stated_start REAL,
        stated_end REAL,
        exit_code INTEGER,
        sequence INTEGER NOT NULL DEFAULT -1,
        chosen_status TEXT,
        pruned INTEGER NOT NULL DEFAULT 0,
        process TEXT,
        heard_at REAL,
        lost_after REAL,

        -- Derived by `settle`.
        unsettled INTEGER NOT NULL DEFAULT 1,
        revision INTEGER NOT NULL DEFAULT 0,
        status TEXT,
        compared INTEGER NOT NULL DEFAULT 0,
        summary TEXT
    );
    CREATE INDEX runs_by_given_name ON runs (given_name);
    CREATE INDEX runs_by_launch ON runs (launch);
    CREATE INDEX runs_by_revision ON runs (revision);
    CREATE INDEX runs_unsettled ON runs (id) WHERE unsettled;
    CREATE INDEX runs_running ON runs (id) WHERE stated_status = 'running';

    -- Jobs and steps also get one column per measure, from `migrate`.
    CREATE TABLE jobs (
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        id TEXT NOT NULL,
        name TEXT NOT NULL,
        step TEXT NOT NULL,
        status TEXT NOT NULL,
        attempt INTEGER,
        exit_code INTEGER,
        node TEXT,
        submitted_at REAL,
        started_at REAL,
        ended_at REAL,
        on_failure TEXT,
        task_id TEXT,
        fingerprint TEXT,
        quality INTEGER NOT NULL,
        sequence INTEGER NOT NULL,
        details TEXT,
        timeline TEXT,
        process TEXT,
        heard_at REAL,
        lost_after REAL,
        UNIQUE (run, id)
    );
    CREATE INDEX jobs_by_fingerprint ON jobs (fingerprint) WHERE fingerprint IS NOT NULL;
    CREATE INDEX jobs_cached ON jobs (fingerprint) WHERE status = 'cached';
    CREATE INDEX jobs_open ON jobs (run) WHERE status = 'pending' OR status = 'running';
    CREATE INDEX jobs_by_slurm_job ON jobs (json_extract(details, '$.slurm.job')) WHERE details IS NOT NULL;
    CREATE INDEX jobs_by_array_task ON jobs (json_extract(details, '$.slurm.array_task')) WHERE details IS NOT NULL;

    -- What sacct and each agent said of a Slurm job. `store.slurm` derives rows of jobs from these.
    CREATE TABLE slurm_accounts (
        id INTEGER PRIMARY KEY,
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        job TEXT NOT NULL,
        nextflow_task TEXT,
        labels TEXT NOT NULL,
        claim INTEGER NOT NULL,
        record TEXT NOT NULL,
        process TEXT,
        heard_at REAL,
        lost_after REAL
    );
    CREATE INDEX slurm_accounts_by_run ON slurm_accounts (run);
    CREATE INDEX slurm_accounts_by_job ON slurm_accounts (job);
    CREATE INDEX slurm_accounts_by_task ON slurm_accounts (nextflow_task) WHERE nextflow_task IS NOT NULL;

    -- Totals of each step's ended jobs, so that nothing has to read a million jobs.
    CREATE TABLE steps (
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        step TEXT NOT NULL,
        jobs INTEGER NOT NULL,
        PRIMARY KEY (run, step)
    ) WITHOUT ROWID;

    -- What `pruning` keeps of each job.
    CREATE TABLE pruned_jobs (
        mark INTEGER NOT NULL,
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        cached INTEGER NOT NULL,
        PRIMARY KEY (mark, run)
    ) WITHOUT ROWID;

    -- Pairs of runs that hold the same job, through a resume or a second import. Stored both ways.
    CREATE TABLE overlaps (
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        other INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        PRIMARY KEY (run, other)
    ) WITHOUT ROWID;
    CREATE INDEX overlaps_by_other ON overlaps (other);

    -- The lowest and highest reading of each counter, as JSON.
    CREATE TABLE daemons (
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        id TEXT NOT NULL,
        node TEXT NOT NULL,
        pid INTEGER NOT NULL,
        started_at REAL NOT NULL,
        job TEXT NOT NULL,
        mount_point TEXT NOT NULL,
        owned INTEGER NOT NULL,
        first_at REAL NOT NULL,
        last_at REAL NOT NULL,
        uploading_at REAL NOT NULL,
        readings TEXT NOT NULL,
        PRIMARY KEY (run, node, id)
    );
    CREATE INDEX daemons_by_id ON daemons (id);

    CREATE TABLE file_sets (
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        role TEXT NOT NULL,
        taken_at REAL NOT NULL,
        size_bytes INTEGER,
        files INTEGER,
        complete INTEGER NOT NULL,
        PRIMARY KEY (run, role)
    );

    CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL);
    """,
    """
    -- What a run's sources said of it is now one document. See `runs.columns_of`.
    ALTER TABLE runs ADD COLUMN facts TEXT;
    ALTER TABLE runs ADD COLUMN whole INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE runs ADD COLUMN job_key TEXT;
    ALTER TABLE runs ADD COLUMN awaited INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE runs ADD COLUMN pushed INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE runs ADD COLUMN has_news INTEGER NOT NULL DEFAULT 0;
    -- Derived by `settle`.
    ALTER TABLE runs ADD COLUMN eligible INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE runs ADD COLUMN started_at REAL;
    ALTER TABLE runs ADD COLUMN ended_at REAL;
    ALTER TABLE runs ADD COLUMN failed_at REAL;
    ALTER TABLE runs ADD COLUMN alarm_at REAL;
    ALTER TABLE runs ADD COLUMN jobs INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE runs ADD COLUMN cached_jobs INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE runs ADD COLUMN whole_wall_seconds REAL;
    ALTER TABLE runs ADD COLUMN total_work_seconds REAL;
    ALTER TABLE runs ADD COLUMN succeeded_jobs INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE runs ADD COLUMN resumed INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE runs ADD COLUMN partly_measured INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE runs ADD COLUMN excluded INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE runs ADD COLUMN version TEXT;
    ALTER TABLE runs ADD COLUMN tally TEXT;
    DROP INDEX runs_running;
    DROP INDEX runs_by_launch;
    CREATE INDEX runs_awaited ON runs (id) WHERE awaited;
    CREATE INDEX runs_by_launch ON runs (launch) WHERE launch IS NOT NULL;
    CREATE INDEX runs_by_job_key ON runs (job_key) WHERE job_key IS NOT NULL;
    CREATE INDEX runs_by_source ON runs (source) WHERE source IS NOT NULL;
    CREATE INDEX runs_by_start ON runs (started_at);
    -- What follows the id is there for `rankings`, which then need not read the table.
    CREATE INDEX runs_by_group ON runs (
        pipeline, samples, compute, storage, started_at, id,
        status, compared, revision, whole_wall_seconds, total_work_seconds, succeeded_jobs, resumed, partly_measured,
        excluded, version
    );
    CREATE INDEX runs_running ON runs (id) WHERE status = 'running';
    CREATE INDEX runs_unsuccessful ON runs (status, started_at) WHERE status != 'succeeded';
    CREATE INDEX runs_by_alarm ON runs (alarm_at) WHERE alarm_at IS NOT NULL;

    -- Derived by `settle`, for filters.
    CREATE TABLE tags (
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        key TEXT NOT NULL,
        value TEXT NOT NULL,
        PRIMARY KEY (run, key)
    ) WITHOUT ROWID;
    CREATE INDEX tags_by_value ON tags (key, value);

    ALTER TABLE jobs ADD COLUMN failure_reason TEXT;
    ALTER TABLE jobs ADD COLUMN likeness TEXT;
    ALTER TABLE jobs ADD COLUMN scheduler_job TEXT;
    ALTER TABLE jobs ADD COLUMN array_task TEXT;
    ALTER TABLE jobs ADD COLUMN cluster TEXT;
    ALTER TABLE jobs ADD COLUMN nodes INTEGER;
    ALTER TABLE jobs ADD COLUMN watched_by TEXT;
    ALTER TABLE jobs ADD COLUMN provisional INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE jobs ADD COLUMN copied INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE jobs ADD COLUMN observations TEXT;
    ALTER TABLE jobs ADD COLUMN has_fragment INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE jobs ADD COLUMN pushed INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE jobs ADD COLUMN left_out TEXT;
    DROP INDEX jobs_by_fingerprint;
    DROP INDEX jobs_cached;
    DROP INDEX jobs_by_slurm_job;
    DROP INDEX jobs_by_array_task;
    CREATE INDEX jobs_by_name ON jobs (run, name);
    CREATE INDEX jobs_by_fingerprint ON jobs (fingerprint, run) WHERE fingerprint IS NOT NULL;
    CREATE INDEX jobs_by_likeness ON jobs (likeness, run) WHERE likeness IS NOT NULL;
    CREATE INDEX jobs_by_id ON jobs (id, run) WHERE fingerprint IS NULL AND likeness IS NULL AND watched_by IS NULL;
    CREATE INDEX jobs_by_scheduler_job ON jobs (scheduler_job, watched_by) WHERE scheduler_job IS NOT NULL;
    CREATE INDEX jobs_by_array_task ON jobs (array_task, watched_by) WHERE array_task IS NOT NULL;
    CREATE INDEX allocations_by_fingerprint ON jobs (fingerprint)
        WHERE fingerprint IS NOT NULL AND watched_by IS NOT NULL;
    CREATE INDEX jobs_with_fragment ON jobs (fingerprint) WHERE has_fragment;
    CREATE INDEX jobs_of_extracts ON jobs (name, run) WHERE quality = 1 AND task_id IS NOT NULL AND fingerprint IS NULL;
    CREATE INDEX jobs_cached ON jobs (run) WHERE status = 'cached';
    CREATE INDEX jobs_troubled ON jobs (run, name)
        WHERE status = 'failed' OR status = 'aborted' OR status = 'lost' OR attempt > 1;
    CREATE INDEX jobs_loose ON jobs (run) WHERE (provisional OR watched_by IS NOT NULL) AND left_out IS NOT 'covered';

    ALTER TABLE daemons ADD COLUMN used INTEGER NOT NULL DEFAULT 1;
    ALTER TABLE daemons ADD COLUMN shared INTEGER NOT NULL DEFAULT 0;
    -- Format 1 did not say how a record came, so only an exporter may find these silent.
    UPDATE runs SET pushed = 1 WHERE stated_status = 'running';
    UPDATE jobs SET pushed = 1 WHERE status = 'pending' OR status = 'running';
    CONVERT THE ROWS OF FORMAT 1;
    DROP TABLE slurm_accounts;
    ALTER TABLE runs DROP COLUMN given_labels;
    ALTER TABLE runs DROP COLUMN stated_status;
    ALTER TABLE runs DROP COLUMN stated_start;
    ALTER TABLE runs DROP COLUMN stated_end;
    ALTER TABLE runs DROP COLUMN exit_code;
    ALTER TABLE runs DROP COLUMN sequence;
    ALTER TABLE runs DROP COLUMN chosen_status;
    """,
)
VERSION = len(MIGRATIONS)


def version_of(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def missing_measure_columns(db: sqlite3.Connection) -> list[tuple[str, str]]:
    missing = []
    for table in ("jobs", "steps"):
        present = {row[1] for row in db.execute(f"PRAGMA table_info({table})")}
        missing += [(table, column) for column in JOB_COLUMNS if column not in present]
    return missing


def _add_measure_columns(db: sqlite3.Connection) -> None:
    for table, column in missing_measure_columns(db):
        db.execute(f"ALTER TABLE {table} ADD COLUMN {column} REAL")


def migrate(db: sqlite3.Connection) -> None:
    """Bring the tables up to date, inside the caller's transaction."""
    for script in MIGRATIONS[version_of(db) :]:
        # `executescript` would commit, and leave half a migration behind after a crash.
        for statement in script.split(";\n"):
            if statement.strip() == "CONVERT THE ROWS OF FORMAT 1":
                _add_measure_columns(db)
                from_format1.convert(db)
            else:
                db.execute(statement)
    _add_measure_columns(db)
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")

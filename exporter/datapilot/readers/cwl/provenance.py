"""The folder that `cwltool --provenance` writes (CWLProv), entered by its primary PROV-JSON document.

The documents give times, images and files. Outcomes are only in the engine's log, and sizes only in data/.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from datapilot.errors import InputError
from datapilot.model.labels import MAX_LABEL_LENGTH, UNKNOWN, tidy_name
from datapilot.model.records import Job, Launch, Run
from datapilot.tables import json_document
from datapilot.tables.instants import Instants
from datapilot.tables.source import ReadOptions, Source

FORMAT = "CWL provenance"
PRIMARY = Path("metadata/provenance/primary.cwlprov.json")
SHORTFALL = "cwltool's provenance has times and file sizes, but no CPU, memory or IO. `datapilot cwl` measures them."
NO_LOG = "The engine's log is not beside it, so outcomes are unknown and every ended step counts as completed."
_LOGGED = re.compile(
    r"^\[[^\]\n]*\] (?:\[job (?P<job>[^\]\n]*)\] (?:completed (?P<outcome>\w+)$|exited with status: (?P<code>\d{1,9})$"
    r"|(?P<cached>Using cached output))?|Final process status is (?P<final>\w+)$)",
    re.MULTILINE,
)
_CONTENT = re.compile(r"data:([0-9a-f]{40})")


def recognises(source: Source) -> bool:
    head = source.head.lstrip()
    return head.startswith("{") and '"https://w3id.org/cwl/prov#"' in head and '"prefix"' in head


def read(source: Source, options: ReadOptions) -> list[Launch]:
    try:
        return [_Provenance(source, Instants(options.timezone)).launch()]
    except (TypeError, KeyError, AttributeError):
        raise source.error("is not PROV-JSON as cwltool writes it") from None


def _values(records: list[Any], key: str) -> list[str]:
    """An element may be stated several times, and each attribute may be a list or a typed literal."""
    found = (value for record in records for value in json_document.listed(record.get(key)))
    return [str(value["$"] if isinstance(value, dict) else value) for value in found]


class _Log:
    def __init__(self, text: str) -> None:
        self.jobs: dict[str, dict[str, str]] = defaultdict(dict)
        self.final: str | None = None
        for line in _LOGGED.finditer(text):
            if line["job"] is not None:
                self.jobs[line["job"]] |= {key: value for key, value in line.groupdict().items() if value}
            self.final = line["final"] or self.final


class _Provenance:
    def __init__(self, source: Source, instants: Instants) -> None:
        self._source, self._instants = source, instants
        place = Path(os.path.abspath(source.path))
        self._folder = place.parents[2] if place.parts[-3:-1] == PRIMARY.parts[:2] else None
        self._elements: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
        self._add(source)
        runs = [key for key in self._elements["activity"] if self._is("activity", key, "wfprov:WorkflowRun")]
        if not runs:
            raise source.error("describes no workflow run")
        self._run = runs[0]
        self._add_subworkflows()
        logs = sorted(self._folder.glob("metadata/logs/engine.*.txt")) if self._folder else []
        self._log = _Log(Source(logs[0]).text) if logs else None

        self._starts, self._ends, self._uses = (
            self._index(kind, "prov:activity", "prov:time") for kind in ("wasStartedBy", "wasEndedBy", "used")
        )
        self._inputs = self._index("used", "prov:activity", "prov:entity")
        self._outputs = self._index("wasGeneratedBy", "prov:activity", "prov:entity")
        self._agents = self._index("wasAssociatedWith", "prov:activity", "prov:agent")
        self._contents = self._index("specializationOf", "prov:specificEntity", "prov:generalEntity")
        self._members = self._index("hadMember", "prov:collection", "prov:entity")
        self._secondaries = self._index("wasDerivedFrom", "prov:usedEntity", "prov:generatedEntity")

    def _add(self, source: Source) -> None:
        for kind, elements in json_document.parse(source, source.text).items():
            for key, stated in elements.items() if kind not in ("prefix", "bundle") else ():
                # Relations are numbered anew in each document.
                self._elements[kind]["" if key.startswith("_:") else key] += json_document.listed(stated)

    def _add_subworkflows(self) -> None:
        added = set()
        while waiting := {name for name in self._linked_documents() if name not in added}:
            for name in sorted(waiting):
                if not (path := self._source.path.with_name(name)).is_file():
                    raise self._source.error(f"has a subworkflow whose steps are in {name}, which is not beside it")
                self._add(Source(path))
                added.add(name)

    def _linked_documents(self) -> Iterator[str]:
        for records in self._elements["activity"].values():
            links = _values(records, "prov:has_provenance")
            yield from (re.split(r"[:/]", link)[-1] for link in links if link.endswith(".cwlprov.json"))

    def _is(self, kind: str, key: str, wanted: str) -> bool:
        return wanted in _values(self._elements[kind].get(key, []), "prov:type")

    def _index(self, kind: str, subject: str, attribute: str) -> dict[str, list[str]]:
        found: dict[str, list[str]] = defaultdict(list)
        for relation in (relation for relations in self._elements[kind].values() for relation in relations):
            found[relation.get(subject)] += _values([relation], attribute)
        return found

    def _moment(self, texts: list[str]) -> float | None:
        try:
            return max(map(self._instants.seconds, texts), default=None)
        except ValueError as error:
            raise self._source.error(f"a time {error}") from None

    def launch(self) -> Launch:
        names = self._job_names()
        declared, taken = self._declared_steps(), set(names.values())
        jobs = []
        for activity, name in names.items():
            # cwltool numbers the jobs of a scatter: align, align_2, align_3.
            stem = re.sub(r"_\d+$", "", name)
            job = self._job(activity, name, stem if stem in taken and name not in declared else name)
            jobs.append(self._instants.without_backward_times(job))
        final = self._log.final if self._log else None
        run = Run(
            None if final is None else "succeeded" if final == "success" else "failed",
            self._moment(self._starts[self._run]),
            self._moment(self._ends[self._run]),
            launch=tidy_name(self._run.removeprefix("id:")),
        )
        name = (
            tidy_name(self._folder.name if self._folder else "")[:MAX_LABEL_LENGTH] or f"cwl-{(run.launch or '')[:8]}"
        )
        notes = [*self._instants.notes(), *([] if self._log else [NO_LOG])]
        return Launch(self._source.location, FORMAT, name, jobs, run, notes, [SHORTFALL])

    def _job_names(self) -> dict[str, str]:
        names = {
            key: unquote(_values(records, "prov:label")[0].rpartition("/")[2])
            for key, records in self._elements["activity"].items()
            if self._is("activity", key, "wfprov:ProcessRun")
            and not self._is("activity", key, "wfprov:WorkflowRun")
            and _values(records, "prov:label")
        }
        logged = list(self._log.jobs) if self._log else []
        if names:
            # An expression is a step too, but starts no job.
            return {key: name for key, name in names.items() if not logged or name in logged}
        if _values(self._elements["entity"].get("wf:main", []), "wfdesc:hasSubProcess") or len(logged) > 1:
            raise self._source.error("records none of the workflow's steps, as happens with `cwltool --parallel`")
        return {self._run: logged[0] if logged else "main"}

    def _declared_steps(self) -> set[str]:
        try:
            packed = Source(self._folder / "workflow/packed.cwl").text if self._folder else ""
        except InputError:
            return set()
        return set(re.findall(r'"id": "#[^"]*/([^"/]+)"', packed))

    def _job(self, activity: str, name: str, step: str) -> Job:
        # Inputs are noted, and copied, just before the command starts.
        started_at = self._moment([*self._starts[activity], *self._uses[activity]])
        ended_at = self._moment(self._ends[activity])
        logged = self._log.jobs.get(name, {}) if self._log else {}
        status = "completed" if logged.get("outcome", "success") == "success" else "failed"
        status = "cached" if "cached" in logged else status if ended_at or "outcome" in logged else "aborted"
        has_run = status in ("completed", "failed")
        measures = {
            "work_seconds": round(ended_at - started_at, 6) if started_at and ended_at and has_run else None,
            "input_bytes": self._size(self._inputs[activity]) if has_run else None,
            "output_bytes": self._size(self._outputs[activity]) if status == "completed" else None,
        }
        agents = (self._elements["agent"].get(agent, []) for agent in self._agents[activity])
        images = [image for records in agents for image in _values(records, "cwlprov:image")]
        identity = tidy_name(activity.removeprefix("id:")) or UNKNOWN
        return Job(
            identity,
            tidy_name(name) or UNKNOWN,
            tidy_name(step) or UNKNOWN,
            status,
            {column: value for column, value in measures.items() if value is not None},
            attempt=1,
            exit_code=int(logged["code"]) if "code" in logged else None,
            started_at=started_at,
            ended_at=ended_at,
            fingerprint=identity,
            details={"image": tidy_name(images[0])} if images else None,
        )

    def _size(self, entities: list[str]) -> int | None:
        """Of the files among these, in their lists and folders too. None where data/ lacks one."""
        waiting, seen, sizes = list(entities), set(), {}
        while waiting:
            if (entity := waiting.pop()) in seen:
                continue
            seen.add(entity)
            waiting += (*self._members[entity], *self._secondaries[entity])
            if self._is("entity", entity, "wf4ever:File"):
                content = _CONTENT.fullmatch(next(iter(self._contents[entity]), ""))
                if not (content and self._folder):
                    return None
                # One file can be noted twice, under two ids.
                key = (content[1], *_values(self._elements["entity"][entity], "cwlprov:basename")[:1])
                try:
                    sizes[key] = (self._folder / "data" / content[1][:2] / content[1]).stat().st_size
                except OSError:
                    return None
        return sum(sizes.values())

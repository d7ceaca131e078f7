"""Add a run to a crate's graph: an action for each job, and Datapilot's terms on each action."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any
from urllib.parse import quote

from datapilot.export import crate_pairing
from datapilot.export.rows import Row
from datapilot.identity.attempts import UNSUCCESSFUL, Attempt
from datapilot.model.labels import RUN_LABELS, UNKNOWN
from datapilot.readers.crate import terms
from datapilot.readers.crate.graph import OWN_TERMS, PART_OF, Entity, Graph, RunActions, is_own, text_of
from datapilot.readers.table.rows import FIGURES
from datapilot.tables.json_document import listed

RUN_CONTEXT = "https://w3id.org/ro/terms/workflow-run/context"
_UNITS = {"seconds": "SEC", "bytes": "BYTE", "joules": "J", "grams": "GM"}
_STATUSES = {
    **dict.fromkeys(("completed", "cached", "succeeded"), "CompletedActionStatus"),
    **dict.fromkeys(UNSUCCESSFUL, "FailedActionStatus"),
    "running": "ActiveActionStatus",
    "pending": "PotentialActionStatus",
}


def _reference(entity: Entity) -> dict[str, str]:
    return {"@id": entity["@id"]}


def _origin(graph: Graph, action: Entity) -> dict[str, Any]:
    origin = json.loads(graph.own_terms(action).get("origin", "{}"))
    return origin if isinstance(origin, dict) else {}


class Usage:
    """Changes nothing that others wrote. Adding a run again replaces only Datapilot's own terms."""

    def __init__(self, graph: Graph, *, of_several: bool = False) -> None:
        """`of_several` is for a new crate, to which one run after another is added."""
        self._graph, self._of_several = graph, of_several
        self._pipelines: dict[str, Entity] = {}
        self._workflow = next(graph.linked(graph.root, "mainEntity"), None)
        claims = map(text_of, listed(graph.root.get("conformsTo")))
        self._has_steps = self._workflow is not None and any("/wfrun/provenance/" in claim for claim in claims)
        self._tools: dict[str, tuple[Entity, Entity | None]] = {}

    def add(self, run: Row, attempts: Sequence[Attempt], job_rows: Sequence[Row]) -> Entity:
        """Return the action of the whole run. Raises ValueError where the crate is of another."""
        graph = self._graph
        present = RunActions(None, []) if self._of_several else self._run_actions(run)
        own = f"/{quote(run['run'], safe='')}" if self._of_several else ""
        paired = crate_pairing.paired(graph, present.jobs, attempts, lambda action: _origin(graph, action).get("id"))
        whole = present.whole or self._new_action(f"#run{own}", f"Run {run['run']}", self._pipeline(run), run)
        self._describe(whole, run)
        new_actions = [] if present.whole else [whole]
        for attempt, row in zip(attempts, job_rows, strict=True):
            if (action := paired.get(attempt.job.id)) is None:
                new_actions.append(action := self._new_job(f"#job{own}", attempt, row))
            of_job = {k: v for k, v in row.items() if k not in RUN_LABELS and not k.startswith("run_")}
            self._describe(action, of_job | {PART_OF: whole["@id"] if self._of_several else None})
            self._write_again(action, terms.kept_terms(attempt.job.details, terms.KEPT_KEY), whole)
            self._write_again(whole, terms.kept_terms(attempt.job.details, terms.KEPT_OF_RUN_KEY), whole)
        self._link(graph.root, "mentions", *new_actions)
        contexts = listed(graph.document.get("@context"))
        if RUN_CONTEXT not in contexts and RUN_CONTEXT.removesuffix("/context") not in contexts:
            graph.document["@context"] = [*contexts[:1], RUN_CONTEXT, *contexts[1:]]
        graph.document["@graph"] = list(graph.entities.values())
        return whole

    def attach(self, file_name: str, whole: Entity) -> None:
        described = {"@id": file_name, "@type": "File", "name": "The engine's trace of the run"}
        file = self._graph.entities.setdefault(file_name, described)
        self._link(file, "about", whole)
        self._link(self._graph.root, "hasPart", file)
        self._graph.document["@graph"] = list(self._graph.entities.values())

    def _run_actions(self, run: Row) -> RunActions:
        present, *others = self._graph.runs()
        if others:
            raise ValueError("it holds several runs")
        began, ended = (run[key] and datetime.fromisoformat(run[key]).timestamp() for key in ("started_at", "ended_at"))
        if present.whole is not None and (own := self._graph.own_terms(present.whole)):
            mine, theirs = run["origin"] or {}, _origin(self._graph, present.whole)
            is_same = any(key in mine and mine[key] == theirs.get(key) for key in ("launch", "run_id"))
            if not is_same and own.get("started_at", own.get("run")) != (run["started_at"] or run["run"]):
                raise ValueError(f"it holds the usage of another run, {own.get('run')}")
        # With no jobs to go by, only the time can show that the crate is of this run.
        elif not present.jobs and not crate_pairing.could_be_at(present.whole or {}, began and began - 3600, ended):
            raise ValueError("its run began at another time")
        return present

    def _add(self, entity: Entity) -> Entity:
        wanted, number = entity["@id"], 1
        while entity["@id"] in self._graph.entities:
            entity["@id"] = f"{wanted}-{(number := number + 1)}"
        self._graph.entities[entity["@id"]] = entity
        return entity

    def _link(self, entity: Entity, key: str, *targets: Entity) -> None:
        linked = set(map(text_of, listed(entity.get(key))))
        if fresh := [_reference(target) for target in targets if target["@id"] not in linked]:
            entity[key] = [*listed(entity.get(key)), *fresh]

    def _pipeline(self, run: Row) -> Entity:
        name = "The pipeline" if run["pipeline"] == UNKNOWN else run["pipeline"]
        if name not in self._pipelines:
            described = {"@id": "#pipeline", "@type": "SoftwareApplication", "name": name}
            self._pipelines[name] = self._workflow or self._add(described)
        return self._pipelines[name]

    def _new_action(self, identifier: str, name: str, instrument: Entity, row: Row) -> Entity:
        action = {"@id": identifier, "@type": "CreateAction", "name": name, "instrument": _reference(instrument)}
        _state_progress(action, row)
        return self._add(action)

    def _new_job(self, prefix: str, attempt: Attempt, row: Row) -> Entity:
        tool, step = self._tool_and_step(attempt.job.step)
        action = self._new_action(f"{prefix}/{quote(attempt.job.id, safe='')}", attempt.label, tool, row)
        if step is not None:
            control = {"@id": f"{action['@id']}/control", "@type": "ControlAction", "name": f"Start {attempt.label}"}
            self._add({**control, "instrument": _reference(step), "object": _reference(action)})
        return action

    def _tool_and_step(self, name: str) -> tuple[Entity, Entity | None]:
        if name not in self._tools:
            tool_id, step_id = (f"#{kind}/{quote(name, safe='')}" for kind in ("tool", "step"))
            known = self._graph.entities
            tool = known.setdefault(tool_id, {"@id": tool_id, "@type": "SoftwareApplication", "name": name})
            step = None
            if self._has_steps and self._workflow is not None:
                described = {"@id": step_id, "@type": "HowToStep", "name": name, "workExample": _reference(tool)}
                step = known.setdefault(step_id, described)
                self._workflow["@type"] = list(dict.fromkeys([*listed(self._workflow.get("@type")), "HowTo"]))
                self._link(self._workflow, "hasPart", tool)
                self._link(self._workflow, "step", step)
            self._tools[name] = (tool, step)
        return self._tools[name]

    def _describe(self, action: Entity, row: Mapping[str, Any]) -> None:
        """One term for each column of the run or job table: figures as usage, and the rest beside it."""
        # An action that an earlier export made may have ended since.
        if action["@id"].startswith(("#job/", "#run")) and self._graph.own_terms(action):
            _state_progress(action, row)
        for key in ("resourceUsage", "additionalProperty"):
            stale = {term["@id"] for term in self._graph.linked(action, key) if is_own(term)}
            for identifier in stale:
                self._graph.entities.pop(identifier, None)
            if stale:
                action[key] = [value for value in listed(action[key]) if text_of(value) not in stale]
        found: dict[str, list[Entity]] = {"resourceUsage": [], "additionalProperty": []}
        for column, value in row.items():
            if value is None or value == "":
                continue
            term = {"@id": f"{action['@id']}/{column}", "@type": "PropertyValue", "name": column}
            term["propertyID"] = OWN_TERMS + column
            term["value"] = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
            if column in FIGURES:
                term["unitCode"] = f"https://qudt.org/vocab/unit/{_UNITS.get(column.rpartition('_')[2], 'NUM')}"
            found["resourceUsage" if column in FIGURES else "additionalProperty"].append(self._add(term))
        for key, described in found.items():
            self._link(action, key, *described)

    def _write_again(self, action: Entity, kept: Sequence[Entity], whole: Entity) -> None:
        """Give back other tools' terms, unless this is the crate that they came from."""
        if not kept:
            return
        holders = (action, whole)
        present = {_content(term) for holder in holders for term in self._graph.linked(holder, "resourceUsage")}
        fresh = []
        for term in kept:
            # The profile requires a propertyID, which the term's own crate may have lacked.
            term = {"propertyID": term.get("name", term["@id"]), **term}  # noqa: PLW2901
            if _content(term) not in present:
                known = self._graph.entities.get(term["@id"])
                is_shared = known is not None and _content(known) == _content(term)
                fresh.append(term if is_shared else self._add(term | {"@id": f"#{term['@id'].removeprefix('#')}"}))
        self._link(action, "resourceUsage", *fresh)


def _content(term: Entity) -> tuple[str, ...]:
    return tuple(text_of(term.get(key)) for key in ("@id", "name", "value"))


def _state_progress(action: Entity, row: Mapping[str, Any]) -> None:
    for key, column in (("startTime", "started_at"), ("endTime", "ended_at")):
        if row[column]:
            action[key] = datetime.fromisoformat(row[column]).isoformat(timespec="milliseconds")
    action["actionStatus"] = f"http://schema.org/{_STATUSES[row['status']]}"
    action.pop("error", None)
    if row["status"] in UNSUCCESSFUL:
        action["error"] = row["status"] + (f", with exit code {row['exit_code']}" if row.get("exit_code") else "")

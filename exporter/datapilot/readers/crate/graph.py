"""An RO-Crate's metadata as plain JSON: its entities, and which of its actions are runs and jobs.

The specification fixes the JSON-LD as flat and compacted, so no context is fetched or expanded.
"""

import hashlib
import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

from datapilot.errors import excerpt
from datapilot.model.labels import UNKNOWN, tidy_name
from datapilot.tables import json_document
from datapilot.tables.json_document import listed
from datapilot.tables.source import Source

METADATA_NAME = "ro-crate-metadata.json"
OWN_TERMS = "https://w3id.org/ro/terms/datapilot#"
PART_OF = "part_of"
"""Our term for the action of a job's run, in a crate of several."""
MAX_ENTITIES = 2_000_000
_NEXTFLOW_HASH = re.compile(r"#(?:task/)?([0-9a-f]{2})/?([0-9a-f]{6})(?:[0-9a-f]{24})?")

Entity = dict[str, Any]


def text_of(value: object) -> str:
    """A property's first value, whether it is plain, a typed literal or a reference."""
    first = next(iter(listed(value)), None)
    if isinstance(first, dict):
        first = first.get("@value", first.get("@id"))
    return "" if first is None or isinstance(first, dict | list) else str(first)


def is_a(entity: Entity, *types: str) -> bool:
    return any(kind in types for kind in listed(entity.get("@type")))


def is_own(term: Entity) -> bool:
    return text_of(term.get("propertyID")).startswith(OWN_TERMS)


def last_part(identifier: str) -> str:
    return tidy_name(unquote(re.split(r"[#/]", identifier.rstrip("/"))[-1]))


class RunActions(NamedTuple):
    """One run of a crate."""

    whole: Entity | None
    jobs: list[Entity]


class Graph:
    """Entities by id. Changing one changes `document`."""

    def __init__(self, document: Entity) -> None:
        self.document = document
        self.entities: dict[str, Entity] = {entity["@id"]: entity for entity in document["@graph"]}
        descriptors = (e for key, e in self.entities.items() if key.endswith((METADATA_NAME, f"{METADATA_NAME}ld")))
        described = (root for descriptor in descriptors for root in self.linked(descriptor, "about"))
        self.root: Entity = next(described, {})
        self._steps = {
            action["@id"]: step
            for control in self.of_type("ControlAction")
            for step in self.linked(control, "instrument")
            for action in self.linked(control, "object")
        }

    @classmethod
    def read(cls, source: Source) -> "Graph":
        document = json_document.parse(source, source.text)
        entities = document.get("@graph") if isinstance(document, dict) else None
        if not isinstance(entities, list) or len(entities) > MAX_ENTITIES:
            raise source.error(f"has no @graph that lists at most {MAX_ENTITIES:,} entities")
        for entity in entities:
            if not isinstance(entity, dict) or not isinstance(entity.get("@id"), str):
                raise source.error(f"has an entity without an @id: {excerpt(entity)}")
        if not (graph := cls(document)).root:
            raise source.error(f"has no root: no entity {METADATA_NAME} is about one")
        return graph

    def of_type(self, *types: str) -> list[Entity]:
        return [entity for entity in self.entities.values() if is_a(entity, *types)]

    def linked(self, entity: Entity, key: str) -> Iterator[Entity]:
        """What a property points to, each once. An entity that the crate does not describe has only its id."""
        for identifier, value in {text_of(value) or id(value): value for value in listed(entity.get(key))}.items():
            inline = value if isinstance(value, dict) else {}
            yield self.entities.get(str(identifier)) or {**inline, "@id": str(identifier)}

    def own_terms(self, action: Entity) -> dict[str, str]:
        terms = (term for key in ("resourceUsage", "additionalProperty") for term in self.linked(action, key))
        return {text_of(t["propertyID"]).removeprefix(OWN_TERMS): text_of(t.get("value")) for t in terms if is_own(t)}

    def step_of(self, action: Entity) -> str:
        named = self._steps.get(action["@id"]) or next(self.linked(action, "instrument"), {"@id": UNKNOWN})
        return tidy_name(text_of(named.get("name"))) or last_part(named["@id"]) or UNKNOWN

    def is_housekeeping(self, action: Entity) -> bool:
        """Engines such as WfExS list actions of their own, like drawing the workflow: no step's, and not measured."""
        is_timed = all(":" in text_of(action.get(key)) for key in ("startTime", "endTime"))
        return not (is_timed or "resourceUsage" in action or action["@id"] in self._steps or self.own_terms(action))

    def runs(self) -> list[RunActions]:
        """Raises ValueError where it cannot be told which run a job is of."""
        main = text_of(self.root.get("mainEntity"))
        wholes, jobs = [], []
        for action in self.of_type("CreateAction", "ActivateAction"):
            tools = list(self.linked(action, "instrument"))
            if any(tool["@id"] == main and is_a(tool, "ComputationalWorkflow") for tool in tools) or (
                "run" in self.own_terms(action)
            ):
                wholes.append(action)
            # The action of a workflow within the workflow spans those of its tools, and would count them twice.
            elif (tools or "resourceUsage" in action) and not any(is_a(t, "ComputationalWorkflow") for t in tools):
                jobs.append(action)
        if len(wholes) < 2:
            return [RunActions(next(iter(wholes), None), jobs)]
        run_of = {
            action["@id"]: text_of(engine.get("result"))
            for engine in self.of_type("OrganizeAction")
            for control in self.linked(engine, "object")
            for action in self.linked(control, "object")
        }
        run_of |= {job["@id"]: whole for job in jobs if (whole := self.own_terms(job).get(PART_OF))}
        found = {whole["@id"]: RunActions(whole, []) for whole in wholes}
        for job in jobs:
            if run_of.get(job["@id"]) in found:
                found[run_of[job["@id"]]].jobs.append(job)
            elif not self.is_housekeeping(job):
                raise ValueError(f"holds {len(wholes)} runs, and no OrganizeAction ties {excerpt(job['@id'])} to one")
        return list(found.values())


def job_id_of(action: Entity) -> str:
    """An action's id is unique only in its crate."""
    parts = [text_of(action.get(key)) for key in ("@id", "startTime", "endTime")]
    return hashlib.blake2b(ascii(parts).encode(), digest_size=8).hexdigest()


def nextflow_hash_of(action: Entity) -> str | None:
    """As a trace has it, where the action is named after its task's hash."""
    found = _NEXTFLOW_HASH.fullmatch(action["@id"])
    return f"{found[1]}/{found[2]}" if found else None

"""Crates as other tools write them, and the community's validator."""

import io
import json
import subprocess
from importlib.resources import files
from pathlib import Path

import requests
import requests_cache
from urllib3 import HTTPResponse

from tests.export.ledgers import write
from tests.support.tools import tool

METADATA = "ro-crate-metadata.json"
NF, COMPSS = "https://w3id.org/ro/terms/nf-trace#", "https://w3id.org/ro/terms/compss#"
UNIT = "https://qudt.org/vocab/unit/"
CONTEXT = "https://w3id.org/ro/crate/1.1/context"


def ref(identifier):
    return {"@id": identifier}


def term(identifier, property_id, value, unit=None):
    described = {"name": property_id.rpartition("#")[2], "propertyID": property_id, "value": value}
    return {"@id": identifier, "@type": "PropertyValue", **described, **({"unitCode": UNIT + unit} if unit else {})}


def action(identifier, instrument, *terms, **properties):
    """An action, followed by the terms of its usage."""
    usage = {"resourceUsage": [ref(t["@id"]) for t in terms]} if terms else {}
    return [{"@id": identifier, "@type": "CreateAction", "instrument": ref(instrument), **usage, **properties}, *terms]


def foreign(folder, *entities):
    """A valid Workflow Run Crate with the tools #ALIGN and #SORT."""
    profiles = [f"https://w3id.org/ro/wfrun/{name}/0.5" for name in ("process", "workflow")]
    root = {"name": "n", "description": "d", "license": "MIT", "datePublished": "2024-10-17"}
    root |= {"conformsTo": list(map(ref, profiles)), "mainEntity": ref("main.nf"), "hasPart": [ref("main.nf")]}
    workflow = {"@type": ["File", "SoftwareSourceCode", "ComputationalWorkflow"], "programmingLanguage": ref("#nf")}
    specification = ref("https://w3id.org/ro/crate/1.1")
    graph = [
        {"@id": METADATA, "@type": "CreativeWork", "about": ref("./"), "conformsTo": specification},
        {"@id": "./", "@type": "Dataset", **root},
        {"@id": "main.nf", "name": "main", **workflow},
        {"@id": "#nf", "@type": "ComputerLanguage", "name": "Nextflow"},
        *({"@id": profile, "@type": "CreativeWork"} for profile in profiles),
        *({"@id": f"#{name}", "@type": "SoftwareApplication", "name": name} for name in ("ALIGN", "SORT")),
        *entities,
    ]
    write(f"{folder}/main.nf", "workflow {}\n")
    context = [CONTEXT, {"mine": "https://example.org/terms#mine"}]
    write(f"{folder}/{METADATA}", json.dumps({"@context": context, "@graph": graph}))
    return folder


def export(desk, run, folder="crate", *flags, ok=True):
    return desk("export", "--run", run, "--format=rocrate", "-o", folder, *flags, ok=ok).said


def document_of(folder):
    return json.loads(Path(folder, METADATA).read_text())


def entities_of(folder):
    return {entity["@id"]: entity for entity in document_of(folder)["@graph"]}


class _Contexts(requests.adapters.HTTPAdapter):
    """The validator ships no contexts. The library ships that of 1.3, which moved four terms since 1.1."""

    def send(self, request, **_):
        if request.url == CONTEXT:
            terms = json.loads(files("rocrate").joinpath("data/ro-crate.jsonld").read_text())["@context"]
            terms |= {name: f"https://bioschemas.org/{name}" for name in ("ComputationalWorkflow", "FormalParameter")}
            terms |= {name: f"https://bioschemas.org/ComputationalWorkflow#{name}" for name in ("input", "output")}
        else:
            terms = {"resourceUsage": "https://w3id.org/ro/terms/workflow-run#resourceUsage"}
        body, headers = io.BytesIO(json.dumps({"@context": terms}).encode()), {"Content-Type": "application/ld+json"}
        raw = HTTPResponse(body, headers, 200, preload_content=False, request_url=request.url)
        return self.build_response(request, raw)


def complaints(folder, profile):
    """What roc-validator, offline, finds against the profile and those that it builds on."""
    cache, report = str(Path("contexts").absolute()), Path("report.json")
    with requests_cache.CachedSession(cache, backend="sqlite", expire_after=-1) as session:
        session.mount("https://", _Contexts())
        for url in (CONTEXT, "https://w3id.org/ro/terms/workflow-run/context"):
            session.get(url)
    flags = ["--offline", "--cache-path", cache, "--no-paging", "-p", profile, "-f", "json", "-o", report]
    done = subprocess.run(
        [tool("rocrate-validator"), "-y", "validate", *flags, folder], capture_output=True, check=False
    )
    assert report.exists(), done.stdout + done.stderr
    found = [issue["message"] for issue in json.loads(report.read_text())["issues"]]
    report.unlink()
    assert bool(found) == bool(done.returncode)
    return found

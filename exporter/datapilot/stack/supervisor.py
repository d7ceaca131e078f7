"""Run the servers that are installed, for as long as the exporter runs."""

import logging
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from datapilot.addresses import LOOPBACK, Address, free_port, why_unavailable
from datapilot.errors import DatapilotError
from datapilot.stack import presence
from datapilot.stack.children import Child
from datapilot.stack.servers import SERVERS, Plan, Server

log = logging.getLogger(__name__)


def port_for(server: Server, chosen: int | None) -> int:
    port = server.default_port if chosen is None else chosen
    if port and (cause := why_unavailable(Address(LOOPBACK, port))):
        problem = f"{server.title} cannot listen on {LOOPBACK}:{port}: {cause}"
        if chosen is not None:
            raise DatapilotError(f"{problem}. Choose another with --{server.name}-port.")
        log.warning("%s. It takes a free one; --%s-port chooses.", problem, server.name)
        port = 0
    return port or free_port()


def _start(server: Server, program: Path, plan: Plan, chosen: int | None, stopping: threading.Event) -> Child:
    folder = plan.folder / server.name
    folder.mkdir(mode=0o700, exist_ok=True)
    port = plan.ports[server.name]
    child = Child(server.title, server.invocation(program, folder, plan), port, folder / f"{server.name}.log")
    try:
        while not child.answers(server.ready_path) and not stopping.wait(0.1):
            child.check_running()
    except DatapilotError:
        if not why_unavailable(Address(LOOPBACK, port)):
            raise
        # The port was taken while the server was starting.
        plan.ports[server.name] = port_for(server, chosen)
        return _start(server, program, plan, chosen, stopping)
    return child


def _try_to_start(
    server: Server, program: Path, plan: Plan, chosen: int | None, stopping: threading.Event
) -> Child | None:
    try:
        return None if stopping.is_set() else _start(server, program, plan, chosen, stopping)
    except DatapilotError as error:
        if plan.depends_on(server.name):
            raise
        log.warning("%s", error)
        del plan.ports[server.name]
        return None


@contextmanager
def running(
    plan: Plan, chosen_ports: Mapping[str, int | None], stopping: threading.Event
) -> Iterator[dict[str, Child]]:
    """Yield the servers by name once they answer. The other two are of no use without Prometheus."""
    programs = {server: program for server in SERVERS if (program := server.find())}
    if plan.sends_alerts and not {"alertmanager", "prometheus"} <= {server.name for server in programs}:
        raise DatapilotError("--alertmanager-config needs both Alertmanager and Prometheus on PATH")
    if not any(server.name == "prometheus" for server in programs):
        programs = {}
    children = {}
    with ExitStack() as started:
        try:
            started.enter_context(presence.only_stack_in(plan.folder))
            plan.ports = {server.name: port_for(server, chosen_ports[server.name]) for server in programs}
            for server, program in programs.items():
                if child := _try_to_start(server, program, plan, chosen_ports[server.name], stopping):
                    children[server.name] = child
                    started.callback(child.stop)
            urls = {name: child.url for name, child in children.items()}
            presence.announce(plan.folder, urls | {"exporter": plan.exporter_url})
        except OSError as error:
            raise DatapilotError(f"cannot use {error.filename or plan.folder}: {error.strerror}") from None
        yield children

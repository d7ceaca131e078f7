"""What `datapilot run` tells Nextflow, through the variables that datapilot.config reads."""

import os
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import urlencode

from datapilot.probe.child import warn
from datapilot.probe.context import RUN_PROCESS_VARIABLE, TRACED_VARIABLE, Context

CONFIG = Path(__file__).with_name("datapilot.config")
TRACE_VARIABLE = "DATAPILOT_TRACE"
HOOK_TIMEOUT_SECONDS = 20


def traces_named_in(command: Sequence[str]) -> list[str]:
    """`-with-trace` beats the configuration, and without a file name it keeps the configured one or its default."""
    if "-with-trace" not in command:
        return []
    following = command[command.index("-with-trace") + 1 :][:1]
    return list(following) if following and not following[0].startswith("-") else ["trace-*.txt"]


def variables(context: Context, inherited: Mapping[str, str], traces: Sequence[str], *, weblog: bool) -> dict[str, str]:
    file_name = re.sub(r"[^\w.-]+", "_", context.labels["run"], flags=re.ASCII)[:100]
    found = {
        TRACE_VARIABLE: os.path.abspath(f"trace-{file_name}-{context.run_key[:6]}.txt"),
        "DATAPILOT_HOOK": _hook(inherited),
    }
    if traces:
        found[TRACED_VARIABLE] = "1"
    if weblog and "server" not in context.values:
        warn("--weblog needs --server; carrying on with the trace alone")
    elif weblog:
        found |= _weblog(context)
    return found


def _hook(inherited: Mapping[str, str]) -> str:
    """One line of shell that always succeeds: under `set -eu`, without Datapilot, and on a hung node."""
    settings = [f"{name}={value}" for name, value in inherited.items() if name != RUN_PROCESS_VARIABLE]
    snapshot = shlex.join(["env", *settings, sys.executable, "-P", "-m", "datapilot", "rclone", "snapshot"])
    return (
        f"export {TRACED_VARIABLE}=1; {{ grep -q fuse.rclone /proc/self/mountinfo &&"
        f" timeout -s KILL {HOOK_TIMEOUT_SECONDS} {snapshot}; }} </dev/null >/dev/null 2>&1 || true"
    )


def _weblog(context: Context) -> dict[str, str]:
    from datapilot.errors import DatapilotError
    from datapilot.probe.push import Server, read_token

    token_file = context.values.get("token_file")
    try:
        url, token = Server(context.values["server"]).url, read_token(token_file)
    except DatapilotError as error:
        warn(f"{error}; carrying on without the weblog")
        return {}
    query = urlencode({**context.labels, "run_id": context.run_key})
    found = {"DATAPILOT_WEBLOG_URL": f"{url}/api/v1/weblog?{query}"}
    return found | ({"DATAPILOT_WEBLOG_LOGIN": f"datapilot:{token}"} if token else {})

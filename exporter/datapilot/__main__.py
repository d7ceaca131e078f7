"""The `datapilot` command."""

import sys

from datapilot.probe import child, unmeasured


def main() -> None:
    child.take_back_what_was_given()
    child.take_name()
    if sys.argv[1:2] in (["job"], ["run"]) and (request := unmeasured.split(sys.argv[2:])):
        _start_wrapper(sys.argv[1], *request)

    from datapilot.cli import run_command_line

    run_command_line()


def _start_wrapper(name: str, flags: dict[str, str], command: list[str]) -> None:
    """Returns where the command-line library must go on. `job` starts so often that it needs it only for help."""
    if unmeasured.asks_for_mounts(flags):
        return
    try:
        unmeasured.check_limits(name)
        if name == "run":
            import datapilot.cli.run  # noqa: F401 - to see that it loads

            return
        from datapilot.probe import job
    except Exception as error:  # noqa: BLE001 - measuring never fails a job
        unmeasured.warn(error)
        unmeasured.run(command, child.original_environment(), child.Signals(), flags.get("setup"))
    if flags.keys() <= job.KEYS:
        job.measure(flags, command)


if __name__ == "__main__":
    main()

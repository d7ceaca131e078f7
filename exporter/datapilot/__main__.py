"""The `datapilot` command."""

import sys


def main() -> None:
    # This starts once per job, so it skips the command-line library unless there is help to give.
    if sys.argv[1:2] == ["job"]:
        from datapilot.probe import job

        if (request := job.parse(sys.argv[2:])) is not None:
            job.measure(*request)

    from datapilot.cli import run_command_line

    run_command_line()


if __name__ == "__main__":
    main()

"""What a run cost. Where a price or a measure that it needs is missing, the run has no cost."""

from collections.abc import Callable, Iterator

from datapilot.analysis.prices import ComputePrice, Prices, StoragePrice, price_for
from datapilot.errors import excerpt
from datapilot.store.studies import NodeUse
from datapilot.store.summary import RunSummary

HOUR = 3600
MONTH = 730 * HOUR
GB = 2**30
"""Clouds and schedulers write GB, and bill by this."""


class NoCostError(Exception):
    """Says what is missing."""


def cost_parts(run: RunSummary, prices: Prices, uses: Callable[[], list[NodeUse]]) -> dict[str, float]:
    """The run's cost by what it is for. `uses` reads its jobs, so it is called only where a price needs them."""
    parts: dict[str, float] = {}
    if (compute := price_for(prices.compute, run.labels.compute)) is not None:
        parts.update(_compute_parts(run, compute, uses))
    elif prices.instance_types:
        parts["Instances"] = _by_instance_type(run, prices, uses())
    elif prices.compute:
        raise NoCostError(f"compute {excerpt(run.labels.compute)} has no price")
    if prices.storage:
        if (storage := price_for(prices.storage, run.labels.storage)) is None:
            raise NoCostError(f"storage {excerpt(run.labels.storage)} has no price")
        parts.update(_storage_parts(run, storage))
    return parts


def _wall_seconds(run: RunSummary) -> float:
    if "resumed" in run.caveats:
        raise NoCostError("the wall time of a resumed run leaves out its cached jobs")
    if run.wall_seconds is None:
        raise NoCostError("the wall time is unknown")
    return run.wall_seconds


def _instance_seconds(run: RunSummary, uses: list[NodeUse]) -> list[float]:
    """One instance is paid for throughout the run. Several are each paid for while they had its jobs."""
    wall = _wall_seconds(run)
    if not uses:
        return [wall]
    if len(uses) == 1 and uses[0].nodes:
        return [wall * uses[0].nodes]
    if any(use.nodes != 1 for use in uses):
        # Lists of nodes may overlap, so their times cannot be added.
        raise NoCostError(
            "a job spans several nodes, which leaves their number open; price it by core_hour or instances"
        )
    seconds = [use.seconds for use in uses if use.seconds is not None and use.node is not None]
    if len(seconds) < len(uses) or len({use.node for use in uses}) < len(uses):
        raise NoCostError("it used several instances, and some jobs lack their node, instance type, start or end")
    return seconds


def _by_instance_type(run: RunSummary, prices: Prices, uses: list[NodeUse]) -> float:
    rates = []
    for name in [use.instance_type or run.labels.compute for use in uses] or [run.labels.compute]:
        if (rate := price_for(prices.instance_types, name)) is None:
            kind = "compute" if name == run.labels.compute else "instance type"
            raise NoCostError(f"{kind} {excerpt(name)} has no price")
        rates.append(rate)
    return sum(rate * seconds for rate, seconds in zip(rates, _instance_seconds(run, uses), strict=True)) / HOUR


def _compute_parts(
    run: RunSummary, price: ComputePrice, uses: Callable[[], list[NodeUse]]
) -> Iterator[tuple[str, float]]:
    if price.instance_hour:
        seconds = price.instances * _wall_seconds(run) if price.instances else sum(_instance_seconds(run, uses()))
        yield "Instances", price.instance_hour * seconds / HOUR
    if price.core_hour:
        yield "Cores", price.core_hour * _allocated([use.core_seconds for use in uses()], "CPUs") / HOUR
    if price.gb_hour:
        yield "Memory", price.gb_hour * _allocated([use.byte_seconds for use in uses()], "memory") / GB / HOUR


def _allocated(amounts: list[float | None], what: str) -> float:
    if not amounts or None in amounts:
        raise NoCostError(f"some jobs lack their requested {what} or their time on the node")
    return sum(filter(None, amounts))


def _storage_parts(run: RunSummary, price: StoragePrice) -> Iterator[tuple[str, float]]:
    if price.gb_month:
        size = 0
        for role in price.files:
            if (files := run.files.get(role)) is None or files.size_bytes is None or not files.complete:
                raise NoCostError(f"the size of its {role} files is unknown or incomplete")
            size += files.size_bytes
        seconds = _wall_seconds(run) if price.days is None else price.days * 24 * HOUR
        yield "Storage", price.gb_month * size / GB * seconds / MONTH
    if price.transfer_gb:
        if (transferred := run.rclone.get("transferred_bytes")) is None:
            raise NoCostError("no Rclone daemon counted its transfers")
        if "shared_daemon" in run.caveats or "uploads_unfinished" in run.caveats:
            raise NoCostError("Rclone's count includes others' transfers, or lacks some of its own")
        yield "Transfer", price.transfer_gb * transferred / GB

"""Request bodies, within limits."""

from flask import request
from werkzeug.exceptions import RequestEntityTooLarge, UnsupportedMediaType

from datapilot.wire.body import Body

MAX_BODY_BYTES = 32 * 2**20


def read_body(limit: int = MAX_BODY_BYTES) -> Body:
    """The limit holds for the body both as sent and as unpacked."""
    too_large = RequestEntityTooLarge(f"The body is larger than the limit of {limit:,} bytes.")
    if (request.content_length or 0) > limit:
        raise too_large
    request.max_content_length = limit + 1
    if len(sent := request.get_data(cache=False)) > limit:
        raise too_large
    if (encoding := request.headers.get("Content-Encoding", "identity").lower()) not in ("identity", "gzip"):
        raise UnsupportedMediaType("Content-Encoding must be gzip, or absent.")
    return Body(sent, encoding == "gzip", limit)

"""Request bodies, within limits."""

import zlib

from flask import request
from werkzeug.exceptions import BadRequest, RequestEntityTooLarge, UnsupportedMediaType

MAX_BODY_BYTES = 32 * 2**20


def read_body(limit: int = MAX_BODY_BYTES) -> bytes:
    """The body, decompressed. The limit holds for it both as sent and as unpacked."""
    too_large = RequestEntityTooLarge(f"The body is larger than the limit of {limit:,} bytes.")
    if (request.content_length or 0) > limit:
        raise too_large
    request.max_content_length = limit + 1
    body = request.get_data(cache=False)
    encoding = request.headers.get("Content-Encoding", "identity").lower()
    if encoding == "gzip" and len(body) <= limit:
        unpacker = zlib.decompressobj(zlib.MAX_WBITS | 16)
        try:
            body = unpacker.decompress(body, limit + 1)
        except zlib.error:
            raise BadRequest("The body is not valid gzip.") from None
        if len(body) <= limit and (not unpacker.eof or unpacker.unused_data):
            raise BadRequest("The body is not one whole gzip member.")
    elif encoding not in ("identity", "gzip"):
        raise UnsupportedMediaType("Content-Encoding must be gzip, or absent.")
    if len(body) > limit:
        raise too_large
    return body

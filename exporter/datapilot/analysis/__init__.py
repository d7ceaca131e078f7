"""Statistics on runs. Nothing here knows of HTTP or HTML."""

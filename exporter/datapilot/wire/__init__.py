"""What nodes and the host both speak: the record format and the spool."""

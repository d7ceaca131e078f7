"""The spool and the SQLite ledger."""

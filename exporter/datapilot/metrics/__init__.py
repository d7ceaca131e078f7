"""The ledger as Prometheus series."""

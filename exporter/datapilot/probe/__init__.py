"""Code that runs beside jobs. It never opens the ledger."""

"""Files to the ledger: finding them, manifests, and progress."""

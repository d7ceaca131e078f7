"""Why a run failed, what it wasted, what bounded its wall time, and how far it is."""

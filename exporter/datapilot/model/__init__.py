"""Records, measures, labels and units: frozen, typed, and without IO."""

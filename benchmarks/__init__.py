"""Times covey beside its baselines: python -m benchmarks --help."""

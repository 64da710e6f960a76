"""The speed benchmarks. Run ``python -m benchmarks --help`` in the repository root."""

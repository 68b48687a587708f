"""Each row of docs/performance.md, measured beside its baseline. Run `python -m benchmarks.performance`."""

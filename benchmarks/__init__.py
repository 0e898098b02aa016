"""Each benchmark runs as `python -m benchmarks.NAME`. docs/benchmarks/ has the figures."""

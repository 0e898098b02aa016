"""What only the tests share. scripts/harness/ has what the benchmarks use too."""

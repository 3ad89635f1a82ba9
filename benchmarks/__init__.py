"""Speed measurements. Run them from the repository root: python -m benchmarks.inference"""

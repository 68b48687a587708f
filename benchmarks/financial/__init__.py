"""Three finance tasks on a messy workbook, run against several models. See docs/model-benchmark.md."""

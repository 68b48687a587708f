"""Programs that open a model's artifacts, and so run only in a sandbox. They know no expected value.

Each reads its arguments as JSON from standard input, and writes its report as JSON to descriptor 3.
"""

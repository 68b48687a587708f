import sys

from benchmarks.financial.run import main

sys.exit(main(sys.argv[1:]))

import sys

from dsgt_mpi.cli import main

sys.exit(main())

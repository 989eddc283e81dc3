import sys

from manygpu.cli import main

sys.exit(main())

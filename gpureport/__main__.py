import sys

from gpureport.cli.main import main

sys.exit(main())

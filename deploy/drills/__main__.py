import sys

from drills.command_line import main

sys.exit(main())

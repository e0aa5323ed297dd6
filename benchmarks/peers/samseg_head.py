"""SAMSEG on one thread: python samseg_head.py IMAGE OUT"""

import os
import sys
from pathlib import Path

program = Path(sys.executable).with_name("run_samseg")
os.execv(program, [program, "-i", sys.argv[1], "-o", sys.argv[2], "--threads", "1"])

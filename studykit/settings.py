"""How a study is to be run, and how the command line tells a notebook's Study."""

import json
import os
from typing import Any

PROFILES = ("smoke", "quick", "paper")
SCRATCH = "results/scratch"
MAX_WORKERS = 1024
# JSON. Not notebook parameters: those would put local paths into the executed notebook.
OVERRIDES = "STUDYKIT_RUN"


def overrides() -> dict[str, Any]:
    return json.loads(os.environ.get(OVERRIDES) or "{}")

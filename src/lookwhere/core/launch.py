"""What `torchrun` and `accelerate launch` tell each process that they start."""

import os


def launched() -> bool:
    return "LOCAL_RANK" in os.environ


def in_main_process() -> bool:
    return not launched() or os.environ.get("RANK", "0") == "0"

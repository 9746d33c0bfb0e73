"""`make gpu-check [ONLY=part]`: are the results right on this card, and how fast do they come?"""

import gc
import os
import sys
import warnings

# These are read when the libraries are imported.
os.environ.update(HF_HUB_OFFLINE="1", GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
os.environ["SWEEP_CACHE"] = "off"

if __name__ == "__main__":
    try:
        import rouge_score.rouge_scorer  # noqa: F401  (so that neither side is timed importing it)

        from tests.gpu.command import main
    except ModuleNotFoundError as error:
        sys.exit(f"{error}. Run `make install`, or see docs/how-to/gpu.md for an offline machine.")
    warnings.filterwarnings("ignore", category=FutureWarning)  # DeepSpeed's, at every step.
    gc.freeze()  # So that no collection of garbage searches all that was imported.
    sys.exit(main(sys.argv[1:]))

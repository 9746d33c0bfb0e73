"""The internals of DeepSpeed that `deepspeed_compat` relies on.

It sets attributes, which would succeed silently if DeepSpeed no longer read them.
"""

import inspect
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow


def test_deepspeed_builds_no_shared_memory_operation_once_it_is_disabled():
    from deepspeed.comm.torch import build_shm_op

    from trainables.engines.deepspeed_compat import disable_shared_memory_comm

    assert "__compatible_ops__" in inspect.getsource(build_shm_op)
    disable_shared_memory_comm()
    assert build_shm_op() is None


def test_deepspeed_still_has_the_attributes_that_are_used():
    from deepspeed.runtime.engine import DeepSpeedEngine
    from deepspeed.runtime.zero.stage3 import DeepSpeedZeroOptimizer_Stage3
    from deepspeed.runtime.zero.stage_1_and_2 import DeepSpeedZeroOptimizer

    for owner, use in [
        (DeepSpeedEngine, "if self.enable_backward_allreduce"),
        (DeepSpeedZeroOptimizer, "self.single_partition_of_fp32_groups.append("),
        (DeepSpeedZeroOptimizer_Stage3, "self.fp32_partitioned_groups_flat.append("),
    ]:
        assert use in inspect.getsource(owner)


def test_the_engine_does_not_import_mlflow_and_leaves_it_importable():
    code = (
        "import sys, importlib.util, trainables.engines.deepspeed\n"
        "assert 'deepspeed.autotuning.autotuner' in sys.modules and 'mlflow' not in sys.modules\n"
        "assert importlib.util.find_spec('mlflow')"
    )
    subprocess.run([sys.executable, "-c", code], check=True)

"""On a node's PYTHONPATH, this lets a rank or task that Ray gave a GPU compute on the CPU.

Each notes what it was given in the file that GPU_LOG names. All that places it is left as it is.
"""

import json
import os
import sys
from importlib.machinery import PathFinder


def use_cpu(rank_module):
    prepare_process = rank_module.prepare_process

    def on_cpu(threads, gpu):
        import ray
        import torch.distributed as dist

        context = ray.get_runtime_context()
        kind = "rank" if context.get_actor_id() else "task"
        share = sum(n for name, n in context.get_assigned_resources().items() if name == "GPU")
        with open(os.environ["GPU_LOG"], "a") as log:  # noqa: PTH123
            print(json.dumps([kind, gpu, os.getenv("CUDA_VISIBLE_DEVICES"), share]), file=log)
        init = dist.init_process_group
        dist.init_process_group = lambda _, **options: init("gloo", **options)
        return prepare_process(threads, False)

    rank_module.prepare_process = on_cpu


class PatchOnImport:
    @staticmethod
    def find_spec(name, path, target=None):
        if name != "trainables.tune.rank":
            return None
        spec = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module
        spec.loader.exec_module = lambda module: execute(module) or use_cpu(module)
        return spec


sys.meta_path.insert(0, PatchOnImport)

"""One global batch gives the same weights however it is split, and resumes exactly."""

import gc
import weakref
from functools import partial
from itertools import product
from unittest.mock import patch

import pytest
import torch

from search_spaces.schema.optimizers.registry import OPTIMIZERS
from tests.support.ranks import on_ranks
from tests.support.sleep import over_two_episodes
from tests.support.training import (
    EPISODE,
    FORGET,
    checkpointer,
    language_model,
    method_on,
    weights_of,
)
from trainables.modeling.loading.tiny import tiny_model
from trainables.optim.torch_compat import local_optimizer
from trainables.store.folder import RunFolder
from trainables.training.scored_model import scored_predictor

pytestmark = pytest.mark.slow

RMU = {"name": "rmu", "block": 0}
NGDIFF = {"name": "ngdiff", "micro_step_size": 2, "auto_lr_every": 1, "lr_bounds": (1e-7, 10)}
SAM = {"name": "npo_sam", "rho": 0.3, "retain_loss": "kl"}
NAMES = [each.model_fields["name"].default for each in OPTIMIZERS]
# These divide by small singular values, which magnifies float32's rounding a thousandfold.
AMPLIFYING = {"shampoo": 5e-4, "soap": 4e-3, "spectral": 3e-2}
MATRIX = [each.model_fields["name"].default for each in OPTIMIZERS if not each().is_entrywise]
CASES = {name: {"optimizer": name} for name in NAMES} | {
    "sampled sophia": {"optimizer": {"name": "sophia", "curvature": "sampled"}},
    "grad_diff": {"method": "grad_diff"},
    "rmu": {"method": RMU},
    "finetune": {"method": "finetune"},
    "lora": {"lora": {"rank": 2}, "gradient_checkpointing": True},
    "plug-ins": {"method": "tests.support.plugins:entropy", "optimizer": "torch.optim:SGD"},
    **{f"zero {stage}": {"zero_stage": stage} for stage in (1, 2, 3)},
    "zero 2 sophia": {"zero_stage": 2, "optimizer": "sophia"},
    **{f"zero 3 {name}": {"zero_stage": 3, "optimizer": name} for name in MATRIX},
    "zero 1 muon": {"zero_stage": 1, "optimizer": "muon"},
    "zero 2 offload muon": {"zero_stage": 2, "offload": True, "optimizer": "muon"},
    "zero 3 offload": {"zero_stage": 3, "offload": True},
    "zero 3 sampled sophia": {
        "zero_stage": 3,
        "optimizer": {"name": "sophia", "curvature": "sampled"},
    },
    # Two ranks do not divide its tensors evenly.
    "zero 3 odd plug-in": {"zero_stage": 3, "optimizer": "torch.optim:Adafactor", "odd": True},
    "zero 3 rmu": {"zero_stage": 3, "method": RMU},
    "zero 3 undial": {"zero_stage": 3, "method": "undial"},
    # The ranks' rows fall on different sides of the short window, and so need unequal passes.
    "zero 3 longrope": {"zero_stage": 3, "short_window": 66},
    "zero 2 pdu": {"zero_stage": 2, "method": {"name": "pdu", "alpha": 2, "dual_warmup_epochs": 0}},
    "zero 3 jensun": {"zero_stage": 3, "method": "jensun", "optimizer": "torch.optim:SGD", "lr": 1},
    "sam lora": {"method": SAM, "lora": {"rank": 2}, "gradient_checkpointing": True},
    "zero 2 sam": {"zero_stage": 2, "method": SAM},
    "ngdiff lora": {"method": NGDIFF, "lora": {"rank": 2}, "gradient_checkpointing": True},
    "ngdiff auto_lr": {
        "method": NGDIFF,
        "optimizer": "torch.optim:SGD",
        "lr": 1,
        "weight_decay": 0,
    },
    "ngdiff zero 2": {"method": NGDIFF, "zero_stage": 2},
    # The second rank has no row of any micro-step.
    "ngdiff sampled sophia": {
        "method": NGDIFF | {"micro_step_size": 1},
        "optimizer": {"name": "sophia", "curvature": "sampled"},
        "batch_size": 2,
    },
}
# One engine serves every matrix optimizer under ZeRO. Muon shows that it accumulates, at 1 and 2.
ACCUMULATED = [case for case in CASES if case not in {f"zero 3 {name}" for name in MATRIX}]


def model_with(short_window, odd):
    module = tiny_model()
    if odd:
        module.config.update({"intermediate_size": 33, "mlp_bias": True})
        torch.manual_seed(0)
        module = type(module)(module.config)
    if short_window:
        module.config.rope_parameters |= {
            "rope_type": "longrope",
            "short_factor": [1.0] * 8,
            "long_factor": [8.0] * 8,
            "factor": 8.0,
            "original_max_position_embeddings": short_window,
        }
        module.model.rotary_emb = type(module.model.rotary_emb)(module.config)
    return module


def train(case, world=None, checkpoints=None, dtype=torch.float32, **layout):
    """Two epochs of a batch of four and a batch of one, which leaves the second rank no row."""
    settings = CASES[case] | layout
    build = partial(model_with, settings.pop("short_window", None), settings.pop("odd", False))
    with method_on(language_model(build().to(dtype)), world=world, **settings) as method:
        method.begin(EPISODE)
        start = weights_of(method)
        # A random model's loss is concave along its first step, so AutoLR's first fit fails.
        for _ in range(2 if case == "ngdiff auto_lr" else 1):
            method.advance()
        if checkpoints:
            checkpoints.save(1, 1, method.state())
        logged = method.advance().logged
        end, scores = weights_of(method), method.predictor().score(FORGET)
    result = {
        "update": torch.cat([(end[name] - start[name]).flatten() for name in end]),
        "logged": logged,
        "logprobs": [float(each.logprobs.sum()) for each in scores],
    }
    if checkpoints:
        with method_on(language_model(build()), world=world, **settings) as method:
            method.begin(EPISODE, checkpoints.latest())
            method.advance()
            result["resumes"] = all(torch.equal(w, end[n]) for n, w in weights_of(method).items())
    return result


def frees_its_state(world, **settings):
    with method_on(language_model(), world=world, engine="deepspeed", **settings) as method:
        method.begin(EPISODE)
        method.advance()
        moment = weakref.ref(
            next(iter(local_optimizer(method._engine.optimizer).state.values()))["exp_avg"]
        )
    return moment() is None


def dtypes_under_bf16(world):
    """DeepSpeed looks only at CUDA's autocast; here it is shown the CPU's, to act as on a GPU."""
    enabled = torch.is_autocast_enabled
    with (
        patch("torch.is_autocast_enabled", lambda device="cpu": enabled(device)),
        method_on(language_model(bf16=True), world=world, engine="deepspeed") as method,
    ):
        method.begin(EPISODE)
        dtypes = set()
        head = method.context.model.module.lm_head
        head.register_forward_hook(lambda _, __, logits: dtypes.add(str(logits.dtype)))
        method.advance()
    return dtypes


def scored_under_bf16(world, stage):
    with method_on(
        language_model(bf16=True), world=world, engine="deepspeed", zero_stage=stage
    ) as method:
        method.begin(EPISODE)
        with scored_predictor(method) as predictor:
            scores = [each.logprobs.tolist() for each in predictor.score(FORGET)]
            answers = predictor.generate(["Who?", "Where is it?"], 4)
        method.advance()  # It can still train.
    return scores, answers


def every_case(world, folder):
    results, run_folder = {}, RunFolder(str(folder / "run"))
    for number, case in enumerate(CASES):
        gc.freeze()  # ZeRO collects garbage often, and would search all that DeepSpeed imports.
        checkpoints = checkpointer(run_folder, f"t{number}", world)
        results[case, None] = train(case, world, checkpoints, engine="deepspeed")
        if case in ACCUMULATED:
            results[case, 1] = train(case, world, engine="deepspeed", micro_batch_size=1)
    results["files"] = run_folder.files.sizes(run_folder.trial("t0").path("checkpoints"))
    results["scored"] = [scored_under_bf16(world, stage) for stage in (0, 3)]
    results["plain"] = train("soap", world)
    results["continual"] = over_two_episodes(world=world, engine="deepspeed", micro_batch_size=1)
    results["freed"] = [frees_its_state(world, zero_stage=stage) for stage in range(4)]
    results["dtypes"] = sorted(dtypes_under_bf16(world))
    return results


@pytest.fixture(scope="module", params=[1, 2])
def ranks(request, tmp_path_factory):
    function = "tests.trainables.engines.test_equivalence:every_case"
    return on_ranks(function, request.param, tmp_path_factory.mktemp("ranks"))


@pytest.fixture(scope="module")
def plain():
    return {case: train(case, zero_stage=0, offload=False) for case in CASES}


def assert_same(result, expected, case):
    error = (result["update"] - expected["update"]).norm() / expected["update"].norm()
    assert error < AMPLIFYING.get(case.removeprefix("zero 3 "), 3e-5)
    assert result["logged"] == pytest.approx(expected["logged"], rel=1e-3, abs=1e-6)
    assert result["logprobs"] == pytest.approx(expected["logprobs"], rel=1e-4)


@pytest.mark.parametrize(("case", "micro"), [*product(CASES, [None]), *product(ACCUMULATED, [1])])
def test_deepspeed_matches_plain_torch(ranks, plain, case, micro):
    assert_same(ranks[0][case, micro], plain[case], case)
    assert torch.equal(ranks[0][case, micro]["update"], ranks[-1][case, micro]["update"])


@pytest.mark.parametrize("case", AMPLIFYING)
def test_the_remaining_difference_is_rounding(case):
    """It shrinks in float64, as far as Llama's norms, which stay in float32, allow."""
    whole, split = (train(case, dtype=torch.float64, micro_batch_size=n) for n in (None, 1))
    assert (whole["update"] - split["update"]).norm() < 2e-5 * whole["update"].norm()


def test_the_auto_lr_case_does_move_the_rate(plain):
    assert plain["ngdiff auto_lr"]["logged"]["lr"] != 1


def test_a_closed_engine_leaves_no_optimizer_state_behind(ranks):
    assert ranks[0]["freed"] == [True] * 4


def test_deepspeed_trains_in_bf16_when_asked(ranks):
    assert ranks[0]["dtypes"] == ["torch.bfloat16"]


def test_sleeps_two_engines_and_ewcs_fisher_match_plain_torch(ranks):
    torch.testing.assert_close(ranks[0]["continual"], ranks[-1]["continual"], rtol=0, atol=0)
    torch.testing.assert_close(ranks[0]["continual"], over_two_episodes(), rtol=1e-4, atol=1e-6)


def test_plain_torch_on_several_ranks(ranks, plain):
    assert_same(ranks[-1]["plain"], plain["soap"], "soap")


@pytest.mark.parametrize("case", CASES)
def test_sharded_state_resumes_bit_for_bit(ranks, case):
    assert all(results[case, None]["resumes"] for results in ranks)


def test_each_rank_writes_its_share_of_a_checkpoint(ranks):
    sizes = [size for name, size in ranks[0]["files"].items() if name.endswith(".safetensors")]
    assert sizes == pytest.approx(
        [4 * tiny_model().num_parameters() / len(ranks)] * len(ranks), 0.2
    )


def test_sharded_weights_are_scored_as_whole_ones_under_bf16(ranks):
    whole, sharded = ranks[-1]["scored"]
    assert sharded == whole

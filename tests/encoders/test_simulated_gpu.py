"""The CUDA path on a simulated GPU, which rejects what a real one does: mixed devices, and `numpy` with no copy."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from coala_lib import Recognizer
from coala_lib.encoders import device, models
from coala_lib.losses import dpd_loss
from coala_lib.stage1 import train_speech_lm
from coala_lib.stage2 import train_scorer
from coala_lib.systems import segmentation

CUDA, CPU = torch.device("cuda"), torch.device("cpu")
# These accept some arguments on the CPU.
MIXED_FUNCTIONS = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "ctc_loss", "_fused_adamw_"}


def is_on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "is_simulated", False)


class SimulatedGpu(TorchFunctionMode):
    """Computes on the CPU, and marks the storage of each tensor that would be on the GPU."""

    def __torch_function__(self, function, types, arguments=(), options=None):
        options, name = dict(options or {}), function.__name__
        tensors = [leaf for leaf in tree_leaves((arguments, options)) if isinstance(leaf, Tensor)]
        uses_gpu, target = any(map(is_on_gpu, tensors)), options.get("device")
        if name == "__get__" and function.__self__ is Tensor.device and uses_gpu:
            return CUDA
        if name == "numpy" and uses_gpu and not options.get("force"):
            raise TypeError("can't convert cuda device type tensor to numpy")
        if name in ("to", "cpu"):
            copy = options.pop("copy", False)
            target, dtype = torch._C._nn._parse_to(*arguments[1:], **options)[:2] if name == "to" else (CPU, None)
            if target and target.type != "meta":
                copy |= (target.type == "cuda") != is_on_gpu(arguments[0])
                function, arguments, options = Tensor.to, arguments[:1], {"dtype": dtype, "copy": copy}
        elif target and torch.device(target).type == "cuda":
            options["device"] = CPU
        elif uses_gpu and name not in MIXED_FUNCTIONS:
            indexed = [arguments[0], *arguments[2:]] if name in ("__getitem__", "__setitem__") else tensors
            if any(isinstance(t, Tensor) and t.ndim and t.numel() and not is_on_gpu(t) for t in indexed):
                raise RuntimeError(f"Expected all tensors to be on the same device in {name}")
        output = function(*arguments, **options)
        if name != "copy_" and (torch.device(target).type == "cuda" if target else uses_gpu):
            for tensor in (leaf for leaf in tree_leaves(output) if isinstance(leaf, Tensor)):
                tensor.untyped_storage().is_simulated = True
        return output


@pytest.fixture
def gpu(monkeypatch, release_weights):
    """Make the simulated GPU the default device during the test."""
    monkeypatch.setattr(models, "_INSTANCES", {})
    monkeypatch.setattr(models, "BATCH_SECONDS", {"cpu": 1, "cuda": 1})
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "simulated")
    # A mode applies to one thread.
    executor = partial(ThreadPoolExecutor, initializer=lambda: SimulatedGpu().__enter__())
    monkeypatch.setattr(segmentation, "ThreadPoolExecutor", executor)
    monkeypatch.setattr("coala_lib.transcribing.recognizer.select_device", lambda _: CUDA)
    with SimulatedGpu(), device.use_device(CUDA):
        yield
    release_weights()


@pytest.mark.usefixtures("gpu")
def test_simulation_rejects_mixed_devices_and_numpy():
    on_gpu = torch.ones(2).to(CUDA) * torch.ones(2, device=CUDA)
    assert (on_gpu[torch.tensor([0])].device, on_gpu.cpu().device) == (CUDA, CPU)
    with pytest.raises(RuntimeError, match="same device"):
        on_gpu + torch.ones(2)
    with pytest.raises(TypeError, match="numpy"):
        on_gpu.numpy()


@pytest.mark.parametrize("backend", ["transducer", "ctc", "coala"])
def test_backend_transcribes(backend, test_data, say, gpu):
    recognizer, path = Recognizer.load(backend=backend, device="cuda"), say("We land in Tegucigalpa on Friday.")
    assert next(recognizer.cascade.parameters()).device == CUDA
    entities = ["Tegucigalpa", "Lund", "Fry Day", "light roast"]
    texts = [transcript.text.lower() for transcript in recognizer.transcribe_each([path, path], entities)]
    assert [text.startswith("we land in tegucigalpa") for text in texts] == [True, True]


def test_both_stages_train(profile, corpus, gpu):
    split = corpus.train.with_entities().sample(3)
    speech_lm = train_speech_lm(split, replace(profile.speech_lm, seed=31))
    scorer = train_scorer(speech_lm, split, dpd_loss, profile.scorer)
    assert next(scorer.parameters()).device == CUDA
    assert speech_lm.run.history["loss"].notna().all()
    assert scorer.run.history["loss"].notna().all()

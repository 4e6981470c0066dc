"""The one training loop.

A step depends only on the seed and its index. So a resumed run gives the same weights, and so does one that
`accelerate launch` distributes over several processes, which share the micro-batches of each step.
"""

import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile
from statistics import fmean
from typing import Any

import torch
from accelerate.utils import gather_object, reduce
from safetensors.torch import load_file, save
from torch import Tensor, nn
from tqdm import tqdm

from coala_lib.encoders.device import get_device, get_distributed_state
from coala_lib.encoders.trained_model import TrainedModel, get_trainable, set_trainable
from coala_lib.errors import CoalaError
from coala_lib.settings import Schedule
from coala_lib.storage.files import write_bytes
from coala_lib.storage.fingerprints import fingerprint
from coala_lib.storage.runs import Run
from coala_lib.training import checkpoints
from coala_lib.training.provenance import get_provenance

# The checkpoint interval. It is multiplied by the seconds that writing a checkpoint takes, if those exceed one.
CHECKPOINT_SECONDS = 30.0
# A network file system may take this long to make one node's write visible to another.
VISIBILITY_TIMEOUT_SECONDS = 120
WARMUP_FRACTION = 0.05
MAX_GRADIENT_NORM = 1.0
BATCHES_PER_BUCKET = 16
# A longer phase logs evenly spaced steps, so that its history does not grow with the corpus.
MAX_LOGGED_STEPS = 5_000


@dataclass(frozen=True)
class Step:
    """One micro-batch. step_count: that of the phase. part: the micro-batch's index in its step."""

    index: int
    step_count: int
    part: int
    batch: list[Any]
    rng: random.Random

    def is_sampled(self, count: int) -> bool:
        """Return True in the first micro-batch of `count` evenly spaced steps, all of which are logged."""
        log_index, remainder = divmod(self.index, interval := _get_log_interval(self.step_count))
        return not (remainder or self.part) and log_index * count % math.ceil(self.step_count / interval) < count


Objective = Callable[[Step], tuple[Tensor, dict[str, Any]]]


@dataclass(frozen=True)
class Phase:
    """objective: returns a step's loss, and metrics (numbers or lists) for the history.
    length: an example's size. Batches hold similar sizes, to minimize padding.
    keep: a filter of the examples. It is called when the phase starts, so it can use the earlier phases' weights.
    validate: returns the dev loss. It is called `validation_count` times, at even intervals up to the last step.
    """

    name: str
    schedule: Schedule
    examples: Sequence[Any]
    length: Callable[[Any], int]
    objective: Objective
    keep: Callable[[Any], bool] = lambda _: True
    validate: Callable[[], float] | None = None
    validation_count: int = 0

    @property
    def step_count(self) -> int:
        return self.schedule.count_steps(len(self.examples))

    def generate_batches(self, seed: int) -> Iterator[list[Any]]:
        """Yield batches indefinitely, reshuffled each epoch. Yield none if `keep` rejects every example."""
        if not self.examples:
            raise CoalaError(f"The phase {self.name!r} has no examples to train on.")
        examples = list(filter(self.keep, self.examples))
        rng = random.Random(seed)
        size = self.schedule.batch_size
        bucket_size = size * BATCHES_PER_BUCKET
        while examples:
            epoch = rng.sample(examples, len(examples))
            for start in range(0, len(epoch), bucket_size):
                ordered = sorted(epoch[start : start + bucket_size], key=self.length)
                batches = [ordered[i : i + size] for i in range(0, len(ordered), size)]
                yield from rng.sample(batches, len(batches))

    def split_batch(self, index: int, batch: list[Any], seed: int) -> list[Step]:
        """Return the micro-batches. Each has its own random seed, independent of the process that computes it."""
        count, name = min(self.schedule.parts, len(batch)), f"{seed}/{self.name}/{index}"
        return [Step(index, self.step_count, n, batch[n::count], random.Random(name + "+" * n)) for n in range(count)]

    def is_validated(self, index: int) -> bool:
        return (index + 1) * self.validation_count % self.step_count < self.validation_count

    def get_learning_rate(self, index: int) -> float:
        return self.schedule.learning_rate * min(
            (index + 1) / (WARMUP_FRACTION * self.step_count), 1 - index / self.step_count
        )


def load_or_train[Model: TrainedModel](
    model_class: type[Model], run: Run, create_phases: Callable[[Model], Sequence[Phase]]
) -> Model:
    """Load `run`. If it is not finished, first train a new model through the phases of `create_phases(model)`."""
    if not run.finished:
        settings = run.inputs["settings"]
        torch.manual_seed(settings.seed)
        model = model_class(settings, run)
        train(model, create_phases(model), run, settings.seed)
    return model_class.load(run.folder)


def train(model: nn.Module, phases: Sequence[Phase], run: Run, seed: int) -> None:
    """Train the model's unfrozen weights through each phase in turn, from the run's checkpoint if it has one.

    The run stores the weights with the lowest dev loss, or the last ones if no phase validates.
    """
    state = get_distributed_state()
    weights = list(get_trainable(model.to(get_device()).train()).values())
    optimizer = torch.optim.AdamW(weights, betas=(0.9, 0.98), fused=True)
    # A checkpoint that other code or other parent weights produced has another name, so it is not resumed.
    suffix = f"{fingerprint(run.recipe)}.safetensors"
    checkpoint, best_checkpoint = run.folder / f"checkpoint-{suffix}", run.folder / f"checkpoint-best-{suffix}"
    history, resumed = checkpoints.load_checkpoint(checkpoint, model, optimizer) if checkpoint.exists() else ([], 0)
    state.wait_for_everyone()  # before the main process can replace the checkpoint
    plan = ((p, *step) for p in phases for step in zip(range(p.step_count), p.generate_batches(seed), strict=False))
    total, checkpoint_time = sum(phase.step_count for phase in phases), time.monotonic() + CHECKPOINT_SECONDS
    progress_options: dict[str, Any] = {
        "unit": "step",
        "mininterval": 1,
        "leave": False,
        "disable": not state.is_main_process,
    }
    progress = tqdm(islice(plan, resumed, None), initial=resumed, total=total, **progress_options)
    for completed_steps, (phase, index, batch) in enumerate(progress, resumed + 1):
        start_time = time.monotonic()
        optimizer.param_groups[0]["lr"] = phase.get_learning_rate(index)
        metrics = _accumulate_gradients(phase.objective, phase.split_batch(index, batch, seed), weights)
        if not math.isfinite(metrics["loss"]):
            raise CoalaError(f"The loss of {phase.name} became {metrics['loss']} at step {index}.")
        nn.utils.clip_grad_norm_(weights, MAX_GRADIENT_NORM)
        optimizer.step()
        optimizer.zero_grad()
        if phase.validate and phase.is_validated(index):
            with torch.no_grad():
                metrics["dev_loss"] = phase.validate()
            if state.is_main_process and all(metrics["dev_loss"] < row.get("dev_loss", math.inf) for row in history):
                write_bytes(best_checkpoint, save(_get_weights(model)))
        if index % _get_log_interval(phase.step_count) == 0 or index == phase.step_count - 1 or "dev_loss" in metrics:
            history.append(
                {"phase": phase.name, "step": index, "seconds": round(time.monotonic() - start_time, 4)} | metrics
            )
        progress.set_description(f"{phase.name}, loss {metrics['loss']:.3f}", refresh=False)
        if state.is_main_process and (now := time.monotonic()) >= checkpoint_time:
            checkpoints.save_checkpoint(checkpoint, model, optimizer, history, completed_steps)
            checkpoint_time = time.monotonic() + CHECKPOINT_SECONDS * max(1, time.monotonic() - now)
    if state.is_main_process:
        if best_checkpoint.exists():
            set_trainable(model, load_file(best_checkpoint))
        run.save(_get_weights(model), history, get_provenance())
        for path in run.folder.glob("checkpoint*.safetensors"):
            path.unlink()
    state.wait_for_everyone()
    for _ in takewhile(lambda _: not run.finished, range(VISIBILITY_TIMEOUT_SECONDS)):
        time.sleep(1)


def _get_weights(model: nn.Module) -> dict[str, Tensor]:
    return {name: weight.detach().contiguous() for name, weight in get_trainable(model).items()}


def _accumulate_gradients(objective: Objective, parts: Sequence[Step], weights: Sequence[Tensor]) -> dict[str, Any]:
    """Accumulate the mean gradient of all the micro-batches in every process, and return their merged metrics."""
    state, metrics = get_distributed_state(), []
    for step in parts[state.process_index :: state.num_processes]:
        torch.manual_seed(step.rng.getrandbits(32))
        loss, part_metrics = objective(step)
        (loss / len(parts)).backward()
        metrics.append((step.part, {"loss": loss.item()} | part_metrics))
    if state.num_processes > 1:
        _sum_gradients(weights)
        metrics = sorted(gather_object(metrics))
    return {
        name: _merge_metrics([part_metrics[name] for _, part_metrics in metrics if name in part_metrics])
        for name in metrics[0][1]
    }


def _merge_metrics(values: list[Any]) -> Any:
    """Concatenate lists, and average numbers."""
    return [item for value in values for item in value] if isinstance(values[0], list) else fmean(values)


def _sum_gradients(weights: Sequence[Tensor]) -> None:
    """A weight that no process used keeps no gradient, so that AdamW skips it, as in one process."""
    used = weights[0].new_tensor([weight.grad is not None for weight in weights])
    gradients = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in weights]
    summed = reduce(torch.cat([used, *(gradient.flatten() for gradient in gradients)]), "sum")
    used, *gradients = summed.split([len(weights), *(weight.numel() for weight in weights)])
    for weight, use_count, gradient in zip(weights, used.tolist(), gradients, strict=True):
        weight.grad = gradient.view_as(weight).clone() if use_count else None


def _get_log_interval(steps: int) -> int:
    return math.ceil(steps / MAX_LOGGED_STEPS)

"""The training loop: seeded, shows its progress, and resumes after a kill."""

import io
import pickle
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import torch
from torch import Tensor, nn

from facegate.errors import InputError, ModelError, one_line
from facegate.files import write_atomically
from facegate_export.progress import report
from facegate_export.training.devices import Mapper, mixed_precision, side_by_side

Part = TypeVar("Part")

_WARMUP_STEPS = 30
_DECAYING_SHARE, _FINAL_RATE = 0.85, 0.02
_SECONDS_BETWEEN_LINES, _SECONDS_BETWEEN_SAVES = 30, 300


class Task(nn.Module, ABC, Generic[Part]):
    """What to learn. Its state holds everything that training changes."""

    device: torch.device
    optimisers: list[torch.optim.Optimizer]
    recipe: str  # the settings and data that a resumed run must share
    max_gradient_norm = 1.0
    splits_batches = True  # whether `draw` gives several parts on a CPU

    @abstractmethod
    def draw(self, step: int, progress: float) -> Sequence[Part]:
        """A batch, in parts. Only this may use random numbers, so that a resumed run repeats an unbroken one."""

    @abstractmethod
    def losses(self, part: Part) -> dict[str, Tensor]:
        """Named terms, each weighted by the part's share of the batch. They are added up over all parts."""

    @abstractmethod
    def save(self, path: Path) -> None:
        """Write the weights that users want."""

    def after_step(self, steps_done: int) -> None:
        """Nothing, unless a task keeps more than its optimisers do."""


@dataclass(frozen=True)
class Plan:
    """A run ends after `steps` or `minutes`, whichever is given. Both count from its first start."""

    out: Path
    steps: int | None = None
    minutes: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if bool(self.steps) == bool(self.minutes):
            raise InputError("give the length of the run with either --steps or --minutes")

    @property
    def state_file(self) -> Path:
        return self.out.with_name(self.out.name + ".state")

    def progress(self, step: int, seconds: float) -> float:
        return step / self.steps if self.steps else seconds / (60 * (self.minutes or 0))


def train(task: Task[Part], plan: Plan) -> None:
    task.to(task.device)
    peaks = [group["lr"] for optimiser in task.optimisers for group in optimiser.param_groups]
    step, seconds = _resume(task, plan)
    started = time.monotonic() - seconds
    logged, logged_step, saved = seconds, step, seconds
    totals: dict[str, Tensor] = {}
    with side_by_side(task.device.type == "cpu" and task.splits_batches) as each:
        while (progress := plan.progress(step, seconds)) < 1:
            share = min(1, (step + 1) / _WARMUP_STEPS) * min(1, max(_FINAL_RATE, (1 - progress) / _DECAYING_SHARE))
            groups = [group for optimiser in task.optimisers for group in optimiser.param_groups]
            for group, peak in zip(groups, peaks, strict=True):
                group["lr"] = peak * share
            torch.manual_seed(plan.seed * 1_000_003 + step)
            for losses in _step(task, task.draw(step, progress), each):
                totals |= {name: totals.get(name, 0) + loss for name, loss in losses.items()}
            step, seconds = step + 1, time.monotonic() - started
            task.after_step(step)
            finished = plan.progress(step, seconds) >= 1
            if finished or seconds - logged > _SECONDS_BETWEEN_LINES:
                means = ", ".join(f"{name} {total / (step - logged_step):.4f}" for name, total in totals.items())
                done = min(1, plan.progress(step, seconds))
                report(f"{done:4.0%} step {step}, {seconds / 60:.1f} min, rate {groups[0]['lr']:.1e}: {means}")
                totals, logged, logged_step = {}, seconds, step
            if finished or seconds - saved > _SECONDS_BETWEEN_SAVES:
                _save(task, plan, step, seconds)
                saved = seconds


def _step(task: Task[Part], parts: Sequence[Part], each: Mapper) -> list[dict[str, Tensor]]:
    weights = [weight for weight in task.parameters() if weight.requires_grad]

    def differentiate(part: Part) -> tuple[dict[str, Tensor], tuple[Tensor | None, ...]]:
        with mixed_precision(task.device):
            losses = task.losses(part)
        total = torch.stack([loss.float() for loss in losses.values()]).sum()
        gradients = torch.autograd.grad(total, weights, allow_unused=True)
        return {name: loss.detach() for name, loss in losses.items()}, gradients

    task.zero_grad()
    seen = []
    for losses, gradients in each(differentiate, parts):
        seen.append(losses)
        for weight, gradient in zip(weights, gradients, strict=True):
            if gradient is not None:
                weight.grad = gradient.clone() if weight.grad is None else weight.grad.add_(gradient)
    if not nn.utils.clip_grad_norm_(weights, task.max_gradient_norm).isfinite():
        raise ModelError("training diverged; what was saved before is kept. Try a lower --learning-rate in a new run")
    list(each(lambda optimiser: optimiser.step(), task.optimisers))
    return seen


def _save(task: Task[Part], plan: Plan, step: int, seconds: float) -> None:
    state = {"task": task.state_dict(), "optimisers": [optimiser.state_dict() for optimiser in task.optimisers]}
    file = io.BytesIO()
    torch.save(state | {"recipe": _recipe(task, plan), "step": step, "seconds": seconds}, file)
    try:
        # Weights last: a run that finds weights and no state takes them for someone else's.
        write_atomically(plan.state_file, file.getvalue())
        if step:
            task.save(plan.out)
    except OSError as error:
        raise InputError(f"{plan.out}: {one_line(error)}") from None


def _resume(task: Task[Part], plan: Plan) -> tuple[int, float]:
    if not plan.state_file.exists():
        if plan.out.exists():
            raise InputError(f"{plan.out} exists and belongs to no run that can be resumed: choose another --out")
        _save(task, plan, 0, 0.0)  # an unwritable folder should fail now, not after the work
        return 0, 0.0
    try:
        state = torch.load(plan.state_file, map_location="cpu")
    except (OSError, RuntimeError, EOFError, pickle.UnpicklingError):
        raise InputError(f"{plan.state_file} is damaged: delete it to start again") from None
    if not state["step"]:  # nothing was learned, so the settings are free to change
        return 0, 0.0
    if state["recipe"] != _recipe(task, plan):
        raise InputError(f"{plan.state_file} is of another run ({state['recipe']}): choose another --out")
    task.load_state_dict(state["task"])
    for optimiser, saved in zip(task.optimisers, state["optimisers"], strict=True):
        optimiser.load_state_dict(saved)
    report(f"resuming from step {state['step']}")
    if plan.progress(state["step"], state["seconds"]) >= 1:
        task.save(plan.out)
    return state["step"], state["seconds"]


def _recipe(task: Task[Part], plan: Plan) -> str:
    return f"{task.recipe}, seed {plan.seed}"

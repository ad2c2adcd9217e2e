"""The one training loop."""

import copy
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from models.arrays import Floats, Mask

_CHECKS = 10  # of the held-out loss, in a whole run
_CHUNK = 4096


@dataclass(frozen=True)
class Effort:
    steps: int
    batch: int = 128
    learning_rate: float = 3e-3
    on_progress: Callable[[float], None] = lambda share: None


def tensor(array: object) -> Tensor:
    return torch.as_tensor(np.asarray(array, dtype=np.float32))


def evaluate(network: nn.Module, inputs: Tensor) -> Floats:
    network.eval()
    with torch.no_grad():
        return np.concatenate([network(chunk).numpy() for chunk in torch.split(inputs, _CHUNK)]).astype(float)


def fit(network: nn.Module, inputs: Tensor, target: Tensor, held_out: Mask, effort: Effort) -> None:
    """Minimises the squared error where `target` is not NaN, and keeps the weights that did best held out."""
    rows = torch.as_tensor(np.flatnonzero(~held_out))
    check_inputs, check_target = inputs[torch.as_tensor(held_out)], target[torch.as_tensor(held_out)].numpy()

    def held_out_loss() -> float:
        return float(np.nansum((evaluate(network, check_inputs) - check_target) ** 2))

    optimiser = torch.optim.AdamW(network.parameters(), effort.learning_rate, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, effort.learning_rate, total_steps=effort.steps)
    best_loss, best = held_out_loss(), copy.deepcopy(network.state_dict())
    draws = torch.Generator().manual_seed(0)
    for step in range(1, effort.steps + 1):
        batch = rows[torch.randint(len(rows), (effort.batch,), generator=draws)]
        network.train()
        wanted = target[batch]
        loss = ((network(inputs[batch]) - wanted.nan_to_num()) * wanted.isfinite()).square().mean()
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        effort.on_progress(step / effort.steps)
        if step * _CHECKS % effort.steps < _CHECKS and (checked := held_out_loss()) < best_loss:
            best_loss, best = checked, copy.deepcopy(network.state_dict())
    network.load_state_dict(best)
    network.eval()


def silent_layer(inputs: int, outputs: int) -> nn.Linear:
    """A last layer that starts at zero, so that an untrained correction changes nothing."""
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer

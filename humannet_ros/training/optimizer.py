"""Muon for the hidden matrices and AdamW for the other parameters. Muon speeds up short runs."""

from typing import Any

import torch
from torch import Tensor, nn

_WEIGHT_DECAY, _MOMENTUM = 0.05, 0.95  # of Muon
_NEWTON_SCHULZ_COEFFICIENTS = 3.4445, -4.775, 2.0315  # as published for Muon
_MAX_GRADIENT_NORM = 5.0


def select_compute_dtype(device: str) -> torch.dtype:
    """Return bfloat16 if `device` supports it natively, else float32."""
    if device == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "bf16")))
    return torch.bfloat16 if is_native else torch.float32


def _view_as_matrix(weight: Tensor) -> Tensor:
    """Return a 2D view of a channels-last kernel, or `weight` itself if it is 2D."""
    return weight.permute(0, 2, 3, 1).flatten(1) if weight.ndim == 4 else weight


class _Muon(torch.optim.Optimizer):
    """Replaces `torch.optim.Muon`, which reads the rate on the host and always uses bfloat16."""

    def __init__(self, matrices: list[Tensor]) -> None:
        super().__init__(matrices, {})

    def update_matrices(self, learning_rate: Tensor) -> None:
        """Step each matrix along its orthogonalized Nesterov momentum."""
        dtype = select_compute_dtype(learning_rate.device.type)
        decay_factor = 1 - _WEIGHT_DECAY * learning_rate
        for matrix in self.param_groups[0]["params"]:
            if (gradient := matrix.grad) is None:
                continue
            if not (state := self.state[matrix]):
                state["momentum_buffer"] = torch.zeros_like(gradient)
            momentum = state["momentum_buffer"].lerp_(gradient, 1 - _MOMENTUM)
            update = gradient.lerp(momentum, _MOMENTUM)
            is_tall = len(update) > update.shape[1]
            wide = (update.T if is_tall else update).to(dtype)
            wide = wide / wide.norm().clamp(min=1e-7)
            a, b, c = _NEWTON_SCHULZ_COEFFICIENTS
            for _ in range(5):
                gram = wide @ wide.T
                wide = wide.addmm(gram.addmm(gram, gram, beta=b, alpha=c), wide, beta=a)
            scale = 0.2 * max(update.shape) ** 0.5  # matches the RMS of an AdamW update
            matrix.mul_(decay_factor)
            matrix.addcmul_(wide.T if is_tall else wide, learning_rate, value=-scale)


class Optimizer:
    """Optimizes a network with channels-last kernels, without synchronizing with the GPU.

    Args:
        network: The network to optimize.
        output_layers: Name prefixes of the matrices that use AdamW instead of Muon.

    Attributes:
        learning_rate: A scalar on the device, so that a captured CUDA graph sees its changes.
    """

    def __init__(self, network: nn.Module, output_layers: tuple[str, ...]) -> None:
        self._network = network
        self.learning_rate = torch.zeros((), device=next(network.parameters()).device)
        self._matrix_views, adamw_parameters = [], []
        for name, parameter in network.named_parameters():
            if parameter.ndim in (2, 4) and not name.startswith(output_layers):
                self._matrix_views.append((parameter, _view_as_matrix(parameter.data)))
            else:
                adamw_parameters.append(parameter)
        self._muon = _Muon([matrix for _, matrix in self._matrix_views])
        self._adamw = torch.optim.AdamW(
            adamw_parameters, weight_decay=0, betas=(0.9, 0.98), fused=True
        )

    def step(self, loss: Tensor) -> None:
        """Backpropagate `loss` and update the parameters. Non-finite gradients become 0."""
        self._network.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self._network.parameters(), _MAX_GRADIENT_NORM)
        for parameter in self._network.parameters():
            if parameter.grad is not None:
                parameter.grad.nan_to_num_()
        for parameter, matrix in self._matrix_views:
            matrix.grad = None if parameter.grad is None else _view_as_matrix(parameter.grad)
        self._muon.update_matrices(self.learning_rate)
        self._adamw.param_groups[0].update(
            lr=self.learning_rate, capturable=self.learning_rate.is_cuda
        )
        self._adamw.step()

    def state_dict(self) -> list[dict[str, Any]]:
        """Return the states of Muon and AdamW."""
        return [self._muon.state_dict(), self._adamw.state_dict()]

    def load_state_dict(self, states: list[dict[str, Any]]) -> None:
        """Restore the result of `state_dict`."""
        muon_state, adamw_state = states
        self._muon.load_state_dict(muon_state)
        self._adamw.load_state_dict(adamw_state)

"""What a framework must allow and learn when a call writes into its tensors."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any

from raddle.source import error


def check(tensor: Any, label: str) -> None:
    """Raises unless the tensor may be written in place."""
    if type(tensor).__module__.startswith("jax"):
        raise error(f"{label} is written in place, but JAX's arrays are read-only")
    if getattr(tensor, "requires_grad", False) and sys.modules["torch"].is_grad_enabled():
        raise error(
            f"{label} is written in place and requires a gradient. Use raddle.torch.custom_op, "
            "or torch.no_grad()"
        )


def announce(tensors: Iterable[Any]) -> None:
    """Has autograd refuse to use what it saved of their old values."""
    if torch := sys.modules.get("torch"):
        torch.autograd.graph.increment_version([x for x in tensors if torch.is_tensor(x)])

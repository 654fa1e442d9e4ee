"""Functions that are given a framework's tensors return its tensors. No framework is imported."""

import sys
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

#: In a union, marks what is `None` under some options, without asking every user to check for that.
MaybeNone: TypeAlias = Any

if TYPE_CHECKING:

    class Array(Any):  # type: ignore[misc]
        """An array of the loader's `framework`. It passes for any of theirs, and these are checked."""

        @property
        def shape(self) -> tuple[int, ...]: ...
        @property
        def ndim(self) -> int: ...
        def __len__(self) -> int: ...
        def __getitem__(self, index: object) -> "Array": ...
else:
    Array = Any


def _is_tensor(value: object, framework: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(framework), "Tensor", ()))


def to_numpy(value: Any) -> NDArray[Any]:
    """An array of a PyTorch or Paddle tensor, on any device, or of anything that NumPy takes."""
    is_tensor = _is_tensor(value, "torch") or _is_tensor(value, "paddle")
    return np.asarray(value.detach().cpu().numpy() if is_tensor else value)


def like(example: Any, array: NDArray[Any]) -> Any:
    """`array` as a tensor on the device of `example`, if that is a tensor; else as it is."""
    if _is_tensor(example, "torch"):
        return sys.modules["torch"].from_numpy(array).to(example.device)
    if _is_tensor(example, "paddle"):
        return sys.modules["paddle"].to_tensor(array, place=example.place)
    return array

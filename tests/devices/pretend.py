"""A device called "pretend", which computes on the CPU and is as strict as CUDA and MPS together.

Importing this changes PyTorch for the whole process, so only a process of its own may.
"""

from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

aten = torch.ops.aten
# These take tensors from both sides on a real device too: copies, and indices.
MIXING = (aten.copy_, aten._to_copy, aten._has_compatible_shallow_copy_type)
INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
# MPS has no kernel for these.
MISSING = (aten.grid_sampler_2d_backward, aten._linalg_eigh, aten._linalg_svd, aten.linalg_qr)
FACTORIES = (
    *(aten.empty.memory_format, aten.empty_strided.default, aten.linspace.default),
    *(aten.arange.default, aten.arange.start, aten.arange.start_step),
    *(aten.eye.default, aten.eye.m, aten.full.default),
)


class Pretended(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        if held.dtype in (torch.float64, torch.complex128):
            raise TypeError("The pretend device does not support float64.")
        held = held.resolve_conj()
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset()}
        with torch.inference_mode(held.is_inference()):  # a view of a weight is not
            made = cls._make_wrapper_subclass(
                cls, held.shape, dtype=held.dtype, device=DEVICE, **layout
            )
        made.held = held
        return made

    def __repr__(self):
        return f"Pretended({self.held})"

    def __deepcopy__(self, memo):
        copy = self.detach().clone()
        return torch.nn.Parameter(copy, False) if isinstance(self, torch.nn.Parameter) else copy

    def __reduce_ex__(self, protocol):
        raise RuntimeError("A tensor was pickled while it was on the device.")

    def untyped_storage(self):
        return self.held.untyped_storage()

    def tolist(self):
        return self.held.tolist()

    def numpy(self, force=False):
        if not force:
            raise TypeError("A tensor on the device cannot become an array: copy it first.")
        return self.held.numpy(force=True).copy()

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        kwargs, kind = dict(kwargs or {}), op.overloadpacket
        if kind in MISSING:
            raise NotImplementedError(f"{op} is not implemented for the pretend device.")
        operands = (args[0], *args[2:]) if kind in INDEXING else (args, kwargs)
        tensors = [x for x in tree_leaves(operands) if isinstance(x, torch.Tensor)]
        if kind not in MIXING and any(x.ndim and not isinstance(x, cls) for x in tensors):
            raise RuntimeError(f"Expected all tensors of {op} to be on the same device.")
        stays = kwargs.pop("device", None) in (None, DEVICE, torch.device("pretend"))
        plain = tree_map_only(cls, lambda x: x.held, (args, kwargs))
        result = op(*plain[0], **plain[1])
        if kind is aten.copy_:
            return args[0]
        if not stays:
            return result
        result = tree_map_only(torch.Tensor, cls, result)
        return return_and_correct_aliasing(op, args, kwargs, result)


def _made(op):
    def make(*args, **kwargs):
        return Pretended(op(*args, **kwargs | {"device": "cpu", "pin_memory": False}))

    return make


def _copied(source, target, non_blocking=False):
    getattr(target, "held", target).copy_(getattr(source, "held", source))
    return target


_module = SimpleNamespace(
    is_initialized=lambda: True,
    is_available=lambda: True,
    current_device=lambda: 0,
    device_count=lambda: 1,
    _is_in_bad_fork=lambda: False,
    manual_seed=torch.default_generator.manual_seed,
    manual_seed_all=lambda seed: None,
    get_rng_state=lambda device: torch.get_rng_state(),
    set_rng_state=lambda state, device: torch.set_rng_state(state),
    get_amp_supported_dtype=lambda: [torch.bfloat16],
)
_setup_privateuseone_for_python_backend("pretend", _module)
DEVICE = torch.device("pretend", 0)
_kernels = torch.library.Library("aten", "IMPL")
for _op in FACTORIES:
    _kernels.impl(_op, _made(_op), "PrivateUse1")
_kernels.impl(aten._copy_from.default, _copied, "PrivateUse1")


class _Generator(torch.Generator):
    """A device written in Python cannot have generators of its own."""

    def __new__(cls, device=None):
        return super().__new__(cls)


torch.Generator = _Generator

"""Running a network in PyTorch or ONNX Runtime, on the GPU if that runtime has one.

Backbones and audited models both come through here.
"""

import contextlib
import copy
import importlib
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from causal_jax._internal import devices
from causal_jax.data.workers import cores
from causal_jax.errors import InputError

Array = Any
"""NumPy's or JAX's."""

LUMA = np.array([[[[0.299, 0.587, 0.114]]]], np.float32)
ONNX_OPSET, ONNX_IR = 18, 9
_ONNX_TYPES = {"tensor(uint8)": "u1", "tensor(float16)": "f2", "tensor(double)": "f8"}


def imported(package: str) -> Any:
    """An optional package. Its absence names the command that installs it."""
    try:
        return importlib.import_module(package)
    except ImportError as error:
        extra = "onnx" if package in ("onnx", "onnxruntime") else "torch"
        raise InputError(
            f"this model needs {error.name or package}; run `pip install '.[{extra}]'` in the "
            "checkout"
        ) from error


@contextlib.contextmanager
def quiet_transformers() -> Iterator[Any]:
    """Yields Transformers, with its reports and progress bars off for the block."""
    logging = (library := imported("transformers")).logging
    level, has_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield library
    finally:
        logging.set_verbosity(level)
        if has_bars:
            logging.enable_progress_bar()


def _may_use_gpu() -> bool:
    """`--backend cpu` holds for every runtime."""
    return jax.config.values["jax_platforms"] != "cpu"


def brief(error: Exception) -> str:
    """Another library's error, on one short line."""
    return " ".join(str(error).split())[:300]


class Runner:
    """Gives a network's outputs for normalised images `[n, height, width, 3]`.

    The attributes say what the network itself takes. `batch` is set if it takes only one size.
    With `in_pairs`, it is quickest when two threads each give it a batch.
    """

    channels = 3
    channels_first = False
    batch: int | None = None
    in_pairs = False

    def __call__(self, x: Array, dtype: str = "float32") -> list[Array]:
        return self.outputs(self.arranged(x), dtype)

    def arranged(self, x: Array) -> Array:
        """The images, with the channels that the network takes, where it takes them."""
        x = (x * LUMA).sum(axis=3, keepdims=True) if self.channels == 1 else x
        return x.transpose(0, 3, 1, 2) if self.channels_first else x

    def outputs(self, x: Array, dtype: str = "float32") -> list[Array]:
        """For any number of arranged images."""
        if self.batch is None:
            return self.run(x, dtype)
        batches = np.arange(-(-len(x) // self.batch) * self.batch).reshape(-1, self.batch) % len(x)
        found = zip(*(self.run(x[rows], dtype) for rows in batches), strict=True)
        return [np.concatenate(pieces)[: len(x)] for pieces in found]

    def run(self, x: Array, dtype: str) -> list[Array]:
        """For one batch, as float32. `dtype` is that of the products, if the runtime can choose."""
        raise NotImplementedError

    def to_onnx(self, shape: tuple[int, ...]) -> Any:
        """The same network as an ONNX model, for any number of arranged images of that shape."""
        raise InputError(
            "a backbone that is a function can't be exported; fit with it as a PyTorch or Flax "
            "module, or as an ONNX file"
        )


class TorchRunner(Runner):
    """A PyTorch module. `call` gives its outputs from the module and a batch, as a list.

    A module that is in training mode, or is not yet on the GPU, is copied and left as it was.
    """

    channels_first = True

    def __init__(
        self,
        name: str,
        module: Any,
        sides: tuple[int, int],
        call: Callable[[Any, Any], Sequence[Any]],
        batch: int | None = None,
    ) -> None:
        self.torch, self.call, self.batch = imported("torch"), call, batch
        self.like = next(module.parameters(), self.torch.zeros(1)).detach()
        device = torch_device() if self.like.is_cpu else self.like.device
        self.like, was_on = self.like.to(device), self.like.device
        if was_on != self.like.device or any(getattr(m, "training", 0) for m in module.modules()):
            module = copy.deepcopy(module).to(device)
            for each in module.modules():  # An exported program refuses `.eval()`.
                each.training = False
        self.module, errors = module, list[Exception]()
        # Only a trial shows how many channels a module takes, and whether in the faster layout.
        layouts = self.torch.channels_last, self.torch.contiguous_format
        for self.channels, self.layout in itertools.product((3, 1), layouts):
            try:
                self(np.zeros((2, *sides, 3), np.float32))
                return
            except Exception as error:  # A module may raise anything.
                errors.append(error)
        raise InputError(
            f"{name} failed on images of shape {(2, 3, *sides)} ({brief(errors[1])}); if it "
            "reads another size, pass --size"
        ) from errors[1]

    def run(self, x: Array, dtype: str) -> list[Array]:
        torch, like = self.torch, self.like
        shared = jax.device_count() == 1 and like.is_cuda != devices.on_cpu()
        x = (
            torch.from_dlpack(x)
            if shared and isinstance(x, jax.Array)
            else torch.tensor(np.array(x))
        )
        narrow = torch.autocast(like.device.type, torch.bfloat16, enabled=dtype == "bfloat16")
        with torch.no_grad(), narrow:  # The copy keeps a module from writing into JAX's memory.
            x = x.to(like, copy=True, memory_format=self.layout)
            found = [each.float().contiguous() for each in self.call(self.module, x)]
        if not found or any(len(each) != len(x) for each in found):
            raise ValueError("its output does not have a row for each image")
        return [
            jax.dlpack.from_dlpack(y) if shared and y.is_cuda else y.cpu().numpy() for y in found
        ]

    def to_onnx(self, shape: tuple[int, ...]) -> Any:
        imported("onnxscript")
        torch, call = self.torch, self.call

        class Whole(torch.nn.Module):  # type: ignore[name-defined]
            def forward(self, x: Any) -> tuple[Any, ...]:
                return tuple(each.float() for each in call(self.module, x))

        whole = Whole().eval()
        whole.module = copy.deepcopy(self.module).cpu().float()
        options = {"dynamic_shapes": [{0: "n"}], "opset_version": ONNX_OPSET, "verbose": False}
        try:
            program = torch.onnx.export(whole, (torch.zeros(2, *shape),), dynamo=True, **options)
        except torch.onnx.OnnxExporterError as error:
            raise InputError(
                f"PyTorch can't write this backbone as ONNX ({brief(error.__cause__ or error)}); "
                "use predict, or fit with another backbone"
            ) from error
        return program.model_proto


def torch_device() -> str:
    return "cuda" if _may_use_gpu() and imported("torch").cuda.is_available() else "cpu"


class OnnxRunner(Runner):
    """An ONNX model of one batch of images. It gives the outputs that `wanted` names."""

    def __init__(
        self, name: str, model: Path | bytes, wanted: Sequence[str] = (), *, in_pairs: bool = False
    ) -> None:
        self.model, self.in_pairs = model, in_pairs
        self.session = onnx_session(model, name, max(cores() - 1, 1) if in_pairs else 0)
        given, *more = self.session.get_inputs()
        shape = [side if isinstance(side, int) and side > 0 else None for side in given.shape]
        if len(shape) != 4 or more:
            raise InputError(f"{name} must take one batch of images; wrap it in a function")
        self.input, self.batch, self.dtype = given.name, shape[0], _ONNX_TYPES.get(given.type, "f4")
        self.channels_first = shape[3] not in (1, 3) or shape[1] in (1, 3)
        channels, height, width = shape[1:] if self.channels_first else (shape[3], *shape[1:3])
        self.channels, self.sides = channels or 3, (height, width) if height and width else None
        self.wanted = list(wanted or (output.name for output in self.session.get_outputs()))

    @property
    def named_for_scores(self) -> list[str]:
        return [name for name in self.wanted if re.search("(?i)logit|prob|score|softmax", name)]

    def run(self, x: Array, dtype: str) -> list[Array]:
        x = np.ascontiguousarray(np.round(x) if self.dtype == "u1" else x, self.dtype)
        return [np.asarray(y, np.float32) for y in self.session.run(self.wanted, {self.input: x})]

    def to_onnx(self, shape: tuple[int, ...]) -> Any:
        if self.batch:
            raise InputError(
                f"the backbone takes batches of exactly {self.batch}, so it can't be exported; "
                "export it with a free batch size, and fit again"
            )
        model = imported("onnx").load_from_string(self.model)
        outputs = {output.name: copy.copy(output) for output in model.graph.output}
        del model.graph.output[:]
        model.graph.output.extend(outputs[name] for name in self.wanted)
        return model


def onnx_session(model: Path | bytes, name: str = "the model", threads: int = 0) -> Any:
    """An ONNX Runtime session. It is on the GPU if `onnxruntime-gpu` is installed and has one."""
    library = imported("onnxruntime")
    cuda = {"CUDAExecutionProvider"} & {*library.get_available_providers()}
    providers = [(each, {"use_tf32": 0}) for each in cuda if _may_use_gpu()]
    options = library.SessionOptions()  # Its idle threads would spin on the cores that decode.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.intra_op_num_threads = threads
    try:
        return library.InferenceSession(model, options, [*providers, "CPUExecutionProvider"])
    except Exception as error:  # Its errors share no base class.
        raise InputError(f"ONNX Runtime can't open {name} ({error}); export it again") from error

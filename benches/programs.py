"""The peers' side of `programs` and `fusion`: each example's twin in PyTorch, and the formulas.

versions
prepare NAME FOLDER   reads FOLDER/inputs.npz and writes FOLDER/result.npy. Replies with eager
                      PyTorch's peak memory on the GPU, and the names of the rivals.
time RIVAL REPEATS    runs one of them, and replies with the seconds

The argument is `gpu`, `gpu-eager` for no torch.compile, or `cpu`.
"""

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

# OpenMP's threads spin for this many milliseconds after a call, and would slow whoever comes next.
os.environ["KMP_BLOCKTIME"] = "2"

import numpy
import torch
from torch.nn import functional

DEVICE = "cpu" if sys.argv[1] == "cpu" else "cuda"
torch.backends.cuda.matmul.allow_tf32 = False
torch.set_grad_enabled(False)

Inputs = dict[str, Any]
Work = Callable[[], Any]
# It takes the functions that repeat, and gives them back as they are or compiled.
Wrap = Callable[..., Any]


def upload(array: Any) -> Any:
    return torch.from_numpy(numpy.ascontiguousarray(array)).to(DEVICE)


def kmeans(inputs: Inputs, wrap: Wrap) -> Work:
    points, start = upload(inputs["points"]), upload(inputs["centres"])
    neighbours = int(inputs["neighbours"])

    def nearness(queries: Any, points: Any) -> Any:
        return 2 * (queries @ points.T) - points.square().sum(1)

    def step(centres: Any) -> Any:
        labels = nearness(points, centres).argmax(1)
        sums = torch.zeros_like(centres).index_add_(0, labels, points)
        ones = torch.ones(len(points), 1, device=DEVICE)
        counts = torch.zeros(len(centres), 1, device=DEVICE).index_add_(0, labels, ones)
        return torch.where(counts > 0, sums / counts, centres), labels

    def inertia(centres: Any, labels: Any) -> Any:
        return (points - centres[labels]).square().sum() / len(points)

    def finish(centres: Any) -> tuple[Any, Any]:
        labels = nearness(points, centres).argmax(1)
        return inertia(centres, labels), nearness(centres, points).topk(neighbours).indices

    wrapped_step, wrapped_inertia, wrapped_finish = wrap(step), wrap(inertia), wrap(finish)

    def run() -> Any:
        centres = start
        for number in range(int(inputs["steps"])):
            moved, labels = wrapped_step(centres)
            if number == 1:
                first = wrapped_inertia(centres, labels).cpu()
            centres = moved
        for result in wrapped_finish(centres):
            result.cpu()
        return first

    return run


def pca(inputs: Inputs, wrap: Wrap) -> Work:
    samples = upload(inputs["samples"])

    def refine(a: Any, basis: Any) -> Any:
        return torch.linalg.qr(a @ torch.linalg.qr(a.T @ basis).Q).Q

    wrapped = wrap(refine)

    def run() -> Any:
        a = samples - samples.mean(0)
        basis = torch.linalg.qr(a @ torch.randn(a.shape[1], 25, device=DEVICE)).Q
        for _ in range(8):
            basis = wrapped(a, basis)
        a.norm().item()
        _, values, directions = torch.linalg.svd(basis.T @ a, full_matrices=False)
        directions.cpu()
        return values[:5].cpu()

    return run


def flow(inputs: Inputs, wrap: Wrap) -> Work:
    start, dt = upload(inputs["vorticity"]), float(inputs["dt"])
    side = len(start)
    ky = torch.fft.fftfreq(side, 1 / side, device=DEVICE)[:, None].clone()
    ky[side // 2] *= -1
    kx = torch.fft.rfftfreq(side, 1 / side, device=DEVICE)[None, :]
    squared = kx * kx + ky * ky
    safe = squared.clamp(min=1)
    derivatives = 1j * torch.stack(torch.broadcast_tensors(ky / safe, -kx / safe, kx, ky))
    kept = (3 * torch.maximum(kx, ky.abs()) < side) * dt
    decay = (-float(inputs["viscosity"]) * squared * dt / 2).exp()

    def change(spectrum: Any) -> Any:
        u, v, along_x, along_y = torch.fft.irfft2(derivatives * spectrum, (side, side))
        return torch.fft.rfft2(-(u * along_x + v * along_y)) * kept

    def step(w: Any) -> Any:
        a = change(w)
        b = change((w + a / 2) * decay)
        c = change(w * decay + b / 2)
        d = change((w * decay + c) * decay)
        return ((w + a / 6) * decay + (b + c) / 3) * decay + d / 6

    wrapped = wrap(step)

    def run() -> Any:
        spectrum = torch.fft.rfft2(start)
        for _ in range(int(inputs["steps"])):
            spectrum = wrapped(spectrum)
        return torch.fft.irfft2(spectrum, (side, side)).cpu()

    return run


def read_weights(folder: str) -> Inputs:
    data = Path(folder, "model.safetensors").read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    types, weights = {"F32": "<f4", "F16": "<f2"}, {}
    for name, entry in json.loads(data[8:start]).items():
        if entry.get("dtype") in types:
            first, end = (start + offset for offset in entry["data_offsets"])
            values = numpy.frombuffer(data[first:end], types[entry["dtype"]])
            weights[name] = upload(values.reshape(entry["shape"]).astype("float32"))
    return weights


def model_folder(inputs: Inputs) -> str:
    return str(inputs["folder"].tobytes().decode())


def search(inputs: Inputs, encode: Callable[[Any, Any], Any]) -> Work:
    batches = [(inputs[f"tokens{i}"], inputs[f"mask{i}"]) for i in range(int(inputs["batches"]))]

    def run() -> Any:
        parts = []
        for tokens, mask in batches:
            sums = (encode(upload(tokens), upload(mask)) * upload(mask)[..., None]).sum(1)
            parts.append(functional.normalize(sums))
        corpus = torch.cat(parts)[upload(inputs["places"])]
        (corpus[: int(inputs["queries"])] @ corpus.T).topk(int(inputs["top"])).indices.cpu()
        return corpus.cpu()

    return run


def embed(inputs: Inputs, wrap: Wrap) -> Work:
    weights = read_weights(model_folder(inputs))
    config = json.loads(Path(model_folder(inputs), "config.json").read_text())
    heads, epsilon = config["num_attention_heads"], config["layer_norm_eps"]

    def pair(*names: str) -> list[Any]:
        return [torch.cat([weights[f"{n}.{part}"] for n in names]) for part in ("weight", "bias")]

    def load_layer(at: str) -> list[list[Any]]:
        joined = pair(*(f"{at}attention.self.{name}" for name in ("query", "key", "value")))
        names = "attention.output.dense attention.output.LayerNorm intermediate.dense output.dense"
        return [joined, *(pair(at + name) for name in [*names.split(), "output.LayerNorm"])]

    layers = [load_layer(f"encoder.layer.{n}.") for n in range(config["num_hidden_layers"])]
    words, norm = weights["embeddings.word_embeddings.weight"], pair("embeddings.LayerNorm")
    positions = weights["embeddings.position_embeddings.weight"]
    positions = positions + weights["embeddings.token_type_embeddings.weight"][0]
    weights.clear()

    def normalise(x: Any, own: list[Any]) -> Any:
        return functional.layer_norm(x, x.shape[-1:], own[0], own[1], epsilon)

    def layer(x: Any, mask: Any, parts: list[list[Any]]) -> Any:
        joined, output, first_norm, widen, narrow, second_norm = parts
        q, k, v = functional.linear(x, *joined).unflatten(2, (3, heads, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(q, k, v, mask[:, None, None])
        del q, k, v
        attended = attended.transpose(1, 2).flatten(2)
        x = normalise(x + functional.linear(attended, *output), first_norm)
        hidden = functional.gelu(functional.linear(x, *widen))
        return normalise(x + functional.linear(hidden, *narrow), second_norm)

    wrapped = wrap(layer, dynamic=True)

    def encode(tokens: Any, mask: Any) -> Any:
        x = normalise(words[tokens] + positions[: tokens.shape[1]], norm)
        for parts in layers:
            x = wrapped(x, mask, parts)
        return x

    return search(inputs, encode)


def onnx_embed(inputs: Inputs) -> dict[str, Work]:
    path = Path(model_folder(inputs), "onnx/model.onnx")
    if not path.exists():
        return {}
    import onnxruntime

    session = onnxruntime.InferenceSession(path)

    def encode(tokens: Any, mask: Any) -> Any:
        given = {"input_ids": tokens, "attention_mask": mask.long(), "token_type_ids": 0 * tokens}
        return upload(session.run(None, {name: x.numpy() for name, x in given.items()})[0])

    return {"ONNX_Runtime": search(inputs, encode)}


# These three are as in fusion.rs. `xp` is torch or numpy.
def chain(xp: Any, x: Any, y: Any, _: Any) -> Any:
    return xp.sqrt(xp.abs((x * 1.5 + y) * x - 0.25) + 1) * 0.5 / 3 - y


def softmax(xp: Any, x: Any, _y: Any, _row: Any) -> Any:
    e = xp.exp(x - xp.amax(x, axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def layer_norm(xp: Any, x: Any, _: Any, row: Any) -> Any:
    d = x - x.mean(axis=-1, keepdims=True)
    return d / xp.sqrt((d * d).mean(axis=-1, keepdims=True) + 1e-5) * row + row


def with_numexpr(name: str, x: Any, y: Any, row: Any) -> Any:
    """Its own reductions use one thread and no vectors, so NumPy does those."""
    from numexpr import evaluate

    if name == "chain":
        numbers = dict(zip("abcde", numpy.float32([1.5, 0.25, 1, 0.5, 3]), strict=True))
        return evaluate("sqrt(abs((x * a + y) * x - b) + c) * d / e - y", numbers, {"x": x, "y": y})
    if name == "softmax":
        e = evaluate("exp(x - m)", {"x": x, "m": x.max(-1, keepdims=True)})
        return evaluate("e / s", {"e": e, "s": e.sum(-1, keepdims=True)})
    known = {"x": x, "m": x.mean(-1, keepdims=True), "row": row}
    known["s"] = numpy.sqrt(evaluate("(x - m) ** 2", known).mean(-1, keepdims=True) + 1e-5)
    return evaluate("(x - m) / s * row + row", known)


def formula_rivals(name: str, inputs: Inputs) -> dict[str, Work]:
    function = {own.__name__: own for own in (chain, softmax, layer_norm)}[name]
    x, y = (upload(inputs[own]).repeat(int(inputs["copies"]), 1) for own in "xy")
    row = upload(inputs["row"])
    rivals: dict[str, Work] = {"PyTorch": lambda: function(torch, x, y, row)[: len(inputs["x"])]}
    if DEVICE == "cpu":
        arrays = x.numpy(), y.numpy(), row.numpy()
        rivals["NumPy"] = lambda: function(numpy, *arrays)
        rivals["numexpr"] = lambda: with_numexpr(name, *arrays)
    return rivals


PROGRAMS = {program.__name__: program for program in (kmeans, pca, flow, embed)}


def prepare(name: str, folder: str) -> tuple[int, dict[str, Work]]:
    inputs = dict(numpy.load(f"{folder}/inputs.npz"))
    if name in PROGRAMS:
        rivals = {"PyTorch": PROGRAMS[name](inputs, lambda function, **_: function)}
    else:
        rivals = formula_rivals(name, inputs)
    if DEVICE == "cuda":
        torch.cuda.reset_peak_memory_stats()
    numpy.save(f"{folder}/result.npy", rivals["PyTorch"]().cpu().numpy())
    peak = torch.cuda.max_memory_allocated() if DEVICE == "cuda" else 0
    if name in PROGRAMS and sys.argv[1] == "gpu":
        rivals["torch.compile"] = PROGRAMS[name](inputs, torch.compile)
        rivals["torch.compile"]()
    if name == "embed" and DEVICE == "cpu":
        rivals |= onnx_embed(inputs)
    return peak, rivals


def clock() -> float:
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def main() -> None:
    rivals: dict[str, Work] = {}
    for line in sys.stdin:
        command, *arguments = line.rstrip("\n").split(" ", 2)
        if command == "versions":
            print(f"PyTorch {torch.__version__}, NumPy {numpy.__version__}")
        elif command == "prepare":
            rivals.clear()
            peak, rivals = prepare(*arguments)
            print(peak, *rivals)
        else:
            start = clock()
            for _ in range(int(arguments[1])):
                rivals[arguments[0]]()
            print(clock() - start)


if __name__ == "__main__":
    main()

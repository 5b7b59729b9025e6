"""Loads the weights that Real-ESRGAN's and Real-CUGAN's makers publish in ncnn's format."""

from pathlib import Path
from typing import BinaryIO

import numpy as np
import torch
from torch import Tensor, nn

from ..architectures import picture

_HALF = bytes.fromhex("476b3001")  # It stands before weights in fp16, and zeros before fp32.


def with_ncnn_weights(network: nn.Module, file: Path) -> nn.Module:
    """The file holds each layer's weights and then its bias, in the order in which layers run."""
    with file.open("rb") as stream, torch.no_grad():
        for layer in _in_running_order(network):
            if isinstance(layer, nn.PReLU):
                layer.weight.copy_(_read(stream, layer.weight, "f4"))
                continue
            weight = layer.get_parameter("weight")
            if isinstance(layer, nn.ConvTranspose2d):
                weight = weight.transpose(0, 1)
            weight.copy_(_read(stream, weight, "f2" if stream.read(4) == _HALF else "f4"))
            bias = layer.get_parameter("bias")
            bias.copy_(_read(stream, bias, "f4"))
        assert not stream.read(1), f"{file} is for another network"
        _check_that_it_upscales(network)
    return network


def _in_running_order(network: nn.Module) -> list[nn.Module]:
    layers: list[nn.Module] = []
    hooks = [
        each.register_forward_hook(lambda layer, *_: layers.append(layer))
        for each in network.modules()
        if isinstance(each, nn.Conv2d | nn.ConvTranspose2d | nn.PReLU)
    ]
    network(picture(32))
    for hook in hooks:
        hook.remove()
    return layers


def _read(stream: BinaryIO, like: Tensor, dtype: str) -> Tensor:
    size = like.numel() * np.dtype(dtype).itemsize
    values = np.frombuffer(stream.read(size + -size % 4), dtype, like.numel())
    return torch.from_numpy(values.astype("f4")).reshape(like.shape)


def _check_that_it_upscales(network: nn.Module) -> None:
    small = picture(32)
    shrunk = nn.functional.adaptive_avg_pool2d(network(small), 32)
    assert (shrunk - small).abs().mean() < 0.1, "the weights were read in the wrong order"

"""Four architectures that the judge was not developed against, and which `fix` is measured on.

Two of them hold a gated unit, so they can't serve as healthy models for the judge.
"""

import torch
import transformers as hf
from torch import Tensor, nn

from . import architectures as known
from .architectures import Built, picture, with_random_weights


def conformer() -> Built:
    config = hf.Wav2Vec2ConformerConfig(
        vocab_size=32,
        hidden_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        intermediate_size=128,
        conv_dim=[32] * 7,
        num_conv_pos_embeddings=16,
    )
    network = hf.Wav2Vec2ConformerForCTC(config)
    return with_random_weights(network, lambda net, x: net(x).logits, torch.randn(1, 4000))


def demucs() -> Built:
    """Build a source separator with gated convolutions on both sides of an LSTM."""

    def down(inner: int, outer: int) -> nn.Module:
        gate = nn.Conv1d(outer, 2 * outer, 1), nn.GLU(1)
        return nn.Sequential(nn.Conv1d(inner, outer, 8, 4, 2), nn.ReLU(), *gate)

    def up(inner: int, outer: int) -> nn.Module:
        gate = nn.Conv1d(inner, 2 * inner, 3, 1, 1), nn.GLU(1)
        return nn.Sequential(*gate, nn.ConvTranspose1d(inner, outer, 8, 4, 2))

    def call(net: nn.ModuleList, sound: Tensor) -> Tensor:
        fine = net[0](sound)
        coarse = net[1](fine)
        remembered = net[2](coarse.permute(2, 0, 1))[0].permute(1, 2, 0)
        return net[4](net[3](remembered + coarse).relu() + fine)

    layers = down(2, 16), down(16, 32), nn.LSTM(32, 16, bidirectional=True), up(32, 16), up(16, 8)
    return with_random_weights(nn.ModuleList(layers), call, torch.randn(1, 2, 256))


def swin() -> Built:
    sizes = {"image_size": 64, "embed_dim": 24, "window_size": 4, "num_labels": 10}
    config = hf.SwinConfig(**sizes, depths=[2, 2], num_heads=[2, 4])
    network = hf.SwinForImageClassification(config)
    return with_random_weights(network, lambda net, image: net(image).logits, picture(64))


def convnext() -> Built:
    config = hf.ConvNextConfig(
        hidden_sizes=[24, 48, 96, 192], depths=[1, 1, 2, 1], layer_scale_init_value=0.5
    )
    network = hf.ConvNextForImageClassification(config)
    return with_random_weights(network, lambda net, image: net(image).logits, picture(64))


MORE_ARCHITECTURES = (conformer, demucs, swin, convnext)
# A new seed gives each of these other weights and inputs.
UNSEEN = (
    *(swin, convnext, known.yolo, known.yolos, known.detr, known.yolo_pose, known.vitpose),
    *(known.segformer, known.deeplab, known.unet, known.whisper, known.hifigan, known.llama),
)

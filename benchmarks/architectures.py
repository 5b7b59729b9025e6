"""Real architectures as PyTorch modules, each with inputs and the outputs that programs use.

Those named after a published model have its weights. The others are small, with random weights.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import torch
import transformers as hf
from torch import Tensor, nn

Outputs: TypeAlias = Tensor | tuple[Tensor, ...]
Built = tuple["Wrapped", tuple[Tensor, ...]]
_SMALL = {"hidden_size": 96, "num_hidden_layers": 3, "num_attention_heads": 4}
_SENTENCE = "The old lighthouse keeper climbed the stairs each night, and lit the lamp for ships."


class Wrapped(nn.Module):  # type: ignore[misc]
    """A network together with the function that turns its results into the model's outputs."""

    def __init__(self, network: nn.Module, call: Callable[..., Outputs]) -> None:
        super().__init__()
        self.network, self._call = network, call

    def forward(self, *inputs: Tensor) -> Outputs:
        return self._call(self.network, *inputs)


def with_random_weights(network: nn.Module, call: Callable[..., Outputs], *inputs: Tensor) -> Built:
    """Draw weights that keep activations near 1, as training does. The defaults give near 0."""
    for module in network.modules():
        if isinstance(module, nn.Linear | nn.Conv1d | nn.Conv2d):
            nn.init.kaiming_normal_(module.weight, nonlinearity="linear")
        if isinstance(module, nn.ConvTranspose1d):
            nn.init.normal_(module.weight, std=module.in_channels**-0.5)
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
            nn.init.ones_(module.bias)  # with none, a deep stack of ReLUs is chaotic
    wrapped = Wrapped(network, call).eval()
    for module in network.modules():
        module.training = isinstance(module, nn.BatchNorm2d)
    wrapped(*(torch.cat([each, each.flip(-1)]) for each in inputs))
    return wrapped.eval(), inputs


def picture(size: int) -> Tensor:
    """Return smooth shapes under a little grain, from 0 to 1."""
    coarse = nn.functional.interpolate(torch.rand(1, 3, 6, 6), size=size, mode="bicubic")
    return (coarse + 0.05 * torch.randn(1, 3, size, size)).clamp(0, 1)


def _tokens(name: str) -> Tensor:
    return hf.AutoTokenizer.from_pretrained(name)(_SENTENCE, return_tensors="pt").input_ids


def _boxes_and_scores(network: nn.Module, image: Tensor) -> Tensor:
    found = network(image)
    return torch.cat([found.pred_boxes * 640, found.logits.sigmoid()], -1)


def _block(inner: int, outer: int, stride: int = 1) -> nn.Module:
    conv = nn.Conv2d(inner, outer, 3, stride, 1, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outer), nn.SiLU())


def _yolo(channels: int, decode: Callable[[Tensor], Tensor]) -> Built:
    """Build a single-stage network with heads at two scales, as the YOLO family has."""

    def call(net: nn.ModuleList, image: Tensor) -> Tensor:
        fine = net[0](image)
        coarse = net[1](fine)
        fine = net[2](torch.cat([fine, nn.functional.interpolate(coarse, scale_factor=2)], 1))
        return decode(torch.cat([net[3](fine).flatten(2), net[4](coarse).flatten(2)], 2))

    stem = _block(3, 16, 2), _block(16, 32, 2), _block(32, 64, 2), _block(64, 64)
    neck = nn.Sequential(_block(64, 128, 2), _block(128, 128)), _block(192, 64)
    heads = nn.Conv2d(64, channels, 1), nn.Conv2d(128, channels, 1)
    return with_random_weights(
        nn.ModuleList([nn.Sequential(*stem), *neck, *heads]), call, picture(128)
    )


def yolo() -> Built:
    return _yolo(24, lambda y: torch.cat([y[:, :4].sigmoid() * 640, (y[:, 4:] - 3).sigmoid()], 1))


def yolos() -> Built:
    config = hf.YolosConfig(**_SMALL, intermediate_size=384, image_size=[96, 96], num_labels=8)
    return with_random_weights(hf.YolosForObjectDetection(config), _boxes_and_scores, picture(96))


def detr() -> Built:
    sizes = {"embedding_size": 16, "hidden_sizes": [32, 64, 128], "depths": [1, 1, 1]}
    config = hf.DetrConfig(
        backbone_config=hf.ResNetConfig(**sizes),
        d_model=64,
        encoder_layers=2,
        decoder_layers=2,
        num_queries=40,
        num_labels=8,
    )
    return with_random_weights(hf.DetrForObjectDetection(config), _boxes_and_scores, picture(96))


def yolo_pose() -> Built:
    def keypoints(y: Tensor) -> Tensor:
        points = y.reshape(y.shape[0], 17, 3, -1)
        return torch.cat([points[:, :, :2] * 80 + 320, points[:, :, 2:].sigmoid()], 2).flatten(1, 2)

    return _yolo(51, keypoints)


def vitpose() -> Built:
    def call(net: nn.Module, image: Tensor) -> Outputs:
        heatmaps = net(image).heatmaps
        return heatmaps, heatmaps.flatten(2).argmax(2)

    backbone = hf.VitPoseBackboneConfig(**_SMALL, image_size=[96, 96], out_indices=[3])
    config = hf.VitPoseConfig(backbone_config=backbone, num_labels=17)
    return with_random_weights(hf.VitPoseForPoseEstimation(config), call, picture(96))


def segformer() -> Built:
    network = hf.SegformerForSemanticSegmentation(hf.SegformerConfig(num_labels=19))
    return with_random_weights(
        network, lambda net, image: net(image).logits.argmax(1), picture(128)
    )


def deeplab() -> Built:
    config = hf.MobileNetV2Config(depth_multiplier=0.5, output_stride=16, num_labels=21)
    network = hf.MobileNetV2ForSemanticSegmentation(config)
    return with_random_weights(
        network, lambda net, image: net(image).logits.softmax(1), picture(128)
    )


def unet() -> Built:
    def call(net: nn.ModuleList, image: Tensor) -> Tensor:
        fine = net[0](image)
        coarse = nn.functional.interpolate(net[1](fine), scale_factor=2, mode="bilinear")
        return (net[2](torch.cat([fine, coarse], 1)).sigmoid() * 255).to(torch.uint8)

    down = nn.Sequential(nn.MaxPool2d(2), _block(16, 64), _block(64, 32))
    up = nn.Sequential(_block(48, 16), nn.Conv2d(16, 1, 1))
    return with_random_weights(nn.ModuleList([_block(3, 16), down, up]), call, picture(64))


def resnet_50() -> Built:
    def call(net: nn.Module, image: Tensor) -> Outputs:
        found = net(image * 4 - 2)
        return found.logits.softmax(1), found.hidden_states[-1]

    name = "microsoft/resnet-50"
    network = hf.ResNetForImageClassification.from_pretrained(name, output_hidden_states=True)
    return Wrapped(network, call), (picture(96),)


def whisper() -> Built:
    def call(net: nn.Module, mel: Tensor, tokens: Tensor) -> Tensor:
        return net(mel, decoder_input_ids=tokens, use_cache=False).logits

    sizes: dict[str, Any] = {"d_model": 96, "vocab_size": 2000, "max_source_positions": 100}
    sizes |= {f"{name}_token_id": 0 for name in ("pad", "bos", "eos", "decoder_start")}
    network = hf.WhisperForConditionalGeneration(hf.WhisperConfig(**sizes))
    return with_random_weights(
        network, call, torch.randn(1, 80, 200), torch.randint(1, 2000, (1, 12))
    )


def wav2vec2_base() -> Built:
    network = hf.Wav2Vec2ForCTC.from_pretrained("facebook/wav2vec2-base-960h")
    time = torch.arange(3200) / 16000
    sound = (2000 * time * (1 + time)).sin() + 0.3 * torch.randn(3200)
    return Wrapped(network, lambda net, x: net(x).logits.log_softmax(2)), (sound[None],)


def hifigan() -> Built:
    def call(net: nn.Module, mel: Tensor) -> Tensor:
        return (net(mel).float() * 32767).to(torch.int16)

    config = hf.SpeechT5HifiGanConfig(upsample_initial_channel=64, normalize_before=False)
    return with_random_weights(hf.SpeechT5HifiGan(config), call, torch.randn(1, 8, 80))


def minilm() -> Built:
    name = "sentence-transformers/all-MiniLM-L6-v2"
    network = hf.AutoModel.from_pretrained(name)
    return Wrapped(network, lambda net, x: net(x).last_hidden_state), (_tokens(name),)


def distilgpt2() -> Built:
    def call(net: nn.Module, tokens: Tensor) -> Outputs:
        logits = net(tokens, use_cache=False).logits
        return logits[:, -2:], logits.argmax(2)

    name = "distilbert/distilgpt2"
    return Wrapped(hf.AutoModelForCausalLM.from_pretrained(name), call), (_tokens(name)[:, :8],)


def distilbert_squad() -> Built:
    def call(net: nn.Module, tokens: Tensor) -> Tensor:
        found, padding = net(tokens), (tokens == 0)[:, None]
        return torch.stack([found.start_logits, found.end_logits], 1) - 10000 * padding

    name = "distilbert/distilbert-base-cased-distilled-squad"
    padded = nn.functional.pad(_tokens(name)[:, :12], (0, 20))
    return Wrapped(hf.AutoModelForQuestionAnswering.from_pretrained(name), call), (padded,)


def llama() -> Built:
    """Build a narrow Llama whose feed-forward sums are as long as those of the 7B model."""
    config = hf.LlamaConfig(**_SMALL, intermediate_size=11008, vocab_size=2000)
    network, tokens = hf.LlamaForCausalLM(config), torch.randint(1, 2000, (1, 12))
    return with_random_weights(network, lambda net, x: net(x, use_cache=False).logits, tokens)


ARCHITECTURES = (
    *(yolo, yolos, detr, yolo_pose, vitpose, segformer, deeplab, unet, resnet_50),
    *(whisper, wav2vec2_base, hifigan, minilm, distilgpt2, distilbert_squad, llama),
)

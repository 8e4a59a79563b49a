"""U-Net, SegNet and FCN as first published, which no library that we use has. All pad their convolutions."""

from collections.abc import Iterable
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, max_pool2d

from roadweave.learning.layers import Outputs, Stages, conv_block, road_head, timm_model, widened

VGG, VGG_WITH_NORMS = "vgg16.tv_in1k", "vgg16_bn.tv_in1k"


def _plain(inputs: int, outputs: int, size: int = 3, dilation: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, size, padding=dilation * (size // 2), dilation=dilation)
    nn.init.kaiming_normal_(conv.weight, nonlinearity="relu")
    return nn.Sequential(conv, nn.ReLU(inplace=True))


def _vgg_stages(name: str, *, pretrained: bool) -> list[nn.Module]:
    """Without their pooling."""
    layers = timm_model(name, pretrained=pretrained).features
    pools = [at for at, layer in enumerate(layers) if isinstance(layer, nn.MaxPool2d)]
    return [layers[first + 1 : last] for first, last in pairwise([-1, *pools])]


class UNet(nn.Module):
    """Ronneberger, Fischer and Brox's 23 convolutions, with dropout at the end of the contraction."""

    def __init__(self) -> None:
        super().__init__()
        widths = (64, 128, 256, 512, 1024)
        rising = list(pairwise(widths[::-1]))

        def twice(inputs: int, outputs: int) -> list[nn.Module]:
            return [_plain(inputs, outputs), _plain(outputs, outputs)]

        lower = (nn.Sequential(nn.MaxPool2d(2), *twice(*pair)) for pair in pairwise(widths))
        self.encoder, self.dropout = Stages([nn.Sequential(*twice(3, widths[0])), *lower]), nn.Dropout(0.5)
        self.ups = nn.ModuleList(nn.ConvTranspose2d(*pair, 2, stride=2) for pair in rising)
        self.decoders = nn.ModuleList(nn.Sequential(*twice(*pair)) for pair in rising)
        self.head = road_head(nn.Conv2d(widths[0], 1, 1))

    def forward(self, channels: Tensor) -> Outputs:
        """Road logits."""
        *skips, features = self.encoder(channels)
        features = self.dropout(features)
        for up, decoder, skip in zip(self.ups, self.decoders, reversed(skips), strict=True):
            features = decoder(torch.cat([skip, up(features)], 1))
        return Outputs(self.head(features))


class SegNet(nn.Module):
    """Badrinarayanan, Kendall and Cipolla's: the decoder puts values back where the encoder's maxima were."""

    def __init__(self, encoders: Iterable[nn.Module], decoders: Iterable[nn.Module]) -> None:
        super().__init__()
        self.encoders, self.decoders = nn.ModuleList(encoders), nn.ModuleList(decoders)
        self.head = road_head(nn.Conv2d(64, 1, 3, padding=1))

    def forward(self, features: Tensor) -> Outputs:
        """Road logits."""
        maxima = []
        for encoder in self.encoders:
            whole = encoder(features)
            features = max_pool2d(whole, 2)
            maxima.append(where_largest(whole.detach(), features.detach()))
        for decoder, is_largest in zip(self.decoders, reversed(maxima), strict=True):
            features = decoder(interpolate(features, scale_factor=2) * is_largest)
        return Outputs(self.head(features))


def where_largest(whole: Tensor, pooled: Tensor) -> Tensor:
    """1 at each square's maxima. It falls steeply rather than at once, so that rounding cannot swap near ties."""
    return (1 + 100 * (whole - interpolate(pooled, scale_factor=2))).clamp(min=0)


class Fcn8(nn.Module):
    """Long, Shelhamer and Darrell's FCN-8s. Its classifier is 1,024 wide, not 4,096, and dilated in place of 7 x 7."""

    def __init__(self, stages: Iterable[nn.Module], widths: tuple[int, int, int]) -> None:
        super().__init__()
        self.encoder = Stages(nn.Sequential(stage, nn.MaxPool2d(2)) for stage in stages)
        self.classifier = nn.Sequential(
            _plain(widths[2], 1024, dilation=3), nn.Dropout(0.5), _plain(1024, 1024, 1), nn.Dropout(0.5)
        )
        self.scores = nn.ModuleList(
            [road_head(nn.Conv2d(1024, 1, 1)), *(nn.Conv2d(one, 1, 1) for one in widths[1::-1])]
        )

    def forward(self, channels: Tensor) -> Outputs:
        """Road logits, from an eighth of the image's size."""
        *_, eighth, sixteenth, deepest = self.encoder(channels)
        logits = self.scores[0](self.classifier(deepest))
        for score, features in zip(self.scores[1:], (sixteenth, eighth), strict=True):
            logits = interpolate(logits, scale_factor=2, mode="bilinear") + score(features)
        return Outputs(interpolate(logits, scale_factor=8, mode="bilinear"))


def unet(*, pretrained: bool) -> nn.Module:
    """There are no pretrained weights."""
    return widened(UNet())


def segnet(*, pretrained: bool) -> nn.Module:
    """SegNet-Basic: four stages of one 7 x 7 convolution, and no ReLU in the decoder. It has no pretrained weights."""
    encoders = [conv_block(inputs, 64, 7) for inputs in (3, 64, 64, 64)]
    return widened(SegNet(encoders, [conv_block(64, 64, 7)[:2] for _ in encoders]))


def segnet_vgg16(*, pretrained: bool) -> nn.Module:
    """VGG-16's 13 convolutions, and their mirror image."""
    mirrored = ((512, 512, 512, 512), (512, 512, 512, 256), (256, 256, 256, 128), (128, 128, 64), (64, 64))
    decoders = [nn.Sequential(*(conv_block(*pair) for pair in pairwise(widths))) for widths in mirrored]
    return widened(SegNet(_vgg_stages(VGG_WITH_NORMS, pretrained=pretrained), decoders))


def fcn(*, pretrained: bool) -> nn.Module:
    """On five stages of one convolution. There are no pretrained weights."""
    return widened(Fcn8([conv_block(*pair) for pair in pairwise((3, 64, 128, 256, 256, 256))], (256, 256, 256)))


def fcn_vgg16(*, pretrained: bool) -> nn.Module:
    """On VGG-16's 13 convolutions."""
    return widened(Fcn8(_vgg_stages(VGG, pretrained=pretrained), (256, 512, 512)))

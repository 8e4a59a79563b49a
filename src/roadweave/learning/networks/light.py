"""Segmenters of at most 15 GFLOP a 1,024 px tile: a cheap encoder, dilated context, a thin decoder."""

from collections.abc import Sequence

from torch import Tensor, nn

from roadweave.learning.layers import Outputs, Residual, Stages, Stem, conv_block, timm_model


class LightNet(nn.Module):
    """Decodes features at a quarter, an eighth and a sixteenth of the image's size into road logits."""

    def __init__(self, encoder: nn.Module, widths: Sequence[int]) -> None:
        super().__init__()
        self.encoder = encoder
        self.context = nn.Sequential(
            conv_block(widths[2], 128, 1),
            *(Residual(conv_block(128, 128, dilation=dilation)) for dilation in (1, 2, 4)),
            conv_block(128, 64, 1),
        )
        self.skip_eighth = conv_block(widths[1], 64, 1)
        self.eighth = nn.Sequential(conv_block(64, 64), conv_block(64, 32, 1))
        self.skip_quarter = conv_block(widths[0], 32, 1)
        self.quarter = conv_block(32, 32)
        self.head = nn.Sequential(nn.Conv2d(32, 16, 3, padding=1), nn.PixelShuffle(4))
        self.width = nn.Conv2d(32, 2, 3, padding=1)
        self.direction = nn.Conv2d(32, 3, 3, padding=1)
        nn.init.zeros_(self.direction.weight)  # so that a trained network is not jolted by it
        self.double_size = nn.Upsample(scale_factor=2)

    def forward(self, channels: Tensor) -> Outputs:
        """Road logits and widths, and directions while training."""
        quarter, eighth, sixteenth = self.encoder(channels)
        features = self.eighth(self.double_size(self.context(sixteenth)) + self.skip_eighth(eighth))
        features = self.quarter(self.double_size(features) + self.skip_quarter(quarter))
        return Outputs(self.head(features), self.width(features), self.direction(features) if self.training else None)


def plain(*, pretrained: bool) -> nn.Module:
    """There are no pretrained weights."""
    return LightNet(plain_encoder(), (32, 64, 96))


def plain_encoder() -> nn.Module:
    """Narrow 3 x 3 convolutions."""
    stem = conv_block(3, 16, stride=2)
    stem[0] = Stem(nn.Conv2d(3, 16, 3, 2, 1, bias=False))
    quarter = nn.Sequential(stem, conv_block(16, 32, stride=2), Residual(conv_block(32, 32)))
    eighth = nn.Sequential(conv_block(32, 64, stride=2), Residual(conv_block(64, 64)))
    sixteenth = nn.Sequential(conv_block(64, 96, stride=2), Residual(conv_block(96, 96), conv_block(96, 96)))
    return Stages([quarter, eighth, sixteenth])


def mobilenet_v4(*, pretrained: bool) -> nn.Module:
    """MobileNetV4-Conv-Small, cut at a sixteenth."""
    model = timm_model("mobilenetv4_conv_small.e2400_r224_in1k", pretrained=pretrained)
    quarter = nn.Sequential(Stem(model.conv_stem), model.bn1, model.blocks[0])
    return LightNet(Stages([quarter, model.blocks[1], model.blocks[2]]), (32, 64, 96))


def mobilenet_v3(*, pretrained: bool) -> nn.Module:
    """MobileNetV3-Large, cut at a sixteenth."""
    model = timm_model("mobilenetv3_large_100.ra_in1k", pretrained=pretrained)
    for stage in model.blocks[:5]:
        for block in stage:
            block.se = nn.Identity()  # its mean over the image would make the result depend on the window
    quarter = nn.Sequential(Stem(model.conv_stem), model.bn1, model.blocks[:2])
    return LightNet(Stages([quarter, model.blocks[2], model.blocks[3:5]]), (24, 40, 112))

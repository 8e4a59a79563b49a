"""LinkNet-34's descendants. D-LinkNet-34 (Zhou, Zhang and Wu 2018) is the field's usual model, and the yardstick."""

from torch import Tensor, nn

from roadweave.learning.layers import Normalised, Outputs, Stages, conv_block, road_head, timm_model, widened
from roadweave.learning.networks.attention import AdBlock, NonLocal

RESNET = "resnet34.a1_in1k"
WIDTHS = (64, 128, 256, 512)


def _decoder(inputs: int, outputs: int) -> nn.Sequential:
    narrow = inputs // 4
    return nn.Sequential(
        conv_block(inputs, narrow, 1),
        nn.ConvTranspose2d(narrow, narrow, 3, stride=2, padding=1, output_padding=1),
        nn.BatchNorm2d(narrow),
        nn.ReLU(inplace=True),
        conv_block(narrow, outputs, 1),
    )


class Cascade(Stages):
    """D-LinkNet's dilated convolutions, each added to their input."""

    def __init__(self) -> None:
        convs = (nn.Conv2d(512, 512, 3, padding=dilation, dilation=dilation) for dilation in (1, 2, 4, 8))
        super().__init__(nn.Sequential(conv, nn.ReLU(inplace=True)) for conv in convs)

    def forward(self, features: Tensor) -> Tensor:  # type: ignore[override]
        """Features of the same shape."""
        return sum(super().forward(features), features)


class LinkNet34(nn.Module):
    """Four stages, a block in the middle, and LinkNet's additive decoder."""

    def __init__(self, stages: list[nn.Module], middle: nn.Module) -> None:
        super().__init__()
        self.encoder, self.cascade = Stages(stages), middle
        self.decoders = nn.ModuleList([_decoder(512, 256), _decoder(256, 128), _decoder(128, 64)])
        self.head = nn.Sequential(
            _decoder(64, 64),
            nn.ConvTranspose2d(64, 32, 4, stride=2, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(32, 32, 3, padding=1),
            nn.ReLU(inplace=True),
            road_head(nn.Conv2d(32, 1, 3, padding=1)),
        )

    def forward(self, channels: Tensor) -> Outputs:
        """Road logits."""
        *skips, deepest = self.encoder(channels)
        features = self.cascade(deepest)
        for decoder, skip in zip(self.decoders, reversed(skips), strict=True):
            features = decoder(features) + skip
        return Outputs(self.head(features))


def _resnet_stages(*, pretrained: bool) -> list[nn.Module]:
    resnet = timm_model(RESNET, pretrained=pretrained)
    first = nn.Sequential(resnet.conv1, resnet.bn1, resnet.act1, resnet.maxpool, resnet.layer1)
    return [first, resnet.layer2, resnet.layer3, resnet.layer4]


def d_linknet(*, pretrained: bool) -> nn.Module:
    """With a cascade of dilated convolutions in the middle."""
    return widened(LinkNet34(_resnet_stages(pretrained=pretrained), Cascade()))


def nl_linknet(*, pretrained: bool) -> nn.Module:
    """With non-local blocks before the last two stages (Wang, Seo and Jeon 2021)."""
    first, second, third, fourth = _resnet_stages(pretrained=pretrained)
    stages = [first, second, nn.Sequential(NonLocal(128), third), nn.Sequential(NonLocal(256), fourth)]
    return widened(LinkNet34(stages, nn.Identity()))


def ad_linknet(*, pretrained: bool) -> nn.Module:
    """TR2RM's: a 1 x 1 convolution from six channels to three, and an AD-Block after each stage and in the middle."""
    merge = nn.Conv2d(6, 3, 1)
    merge.weight.detach()[:, :3, 0, 0].zero_().fill_diagonal_(1)  # the encoder starts with the colours that it knows
    stages: list[nn.Module] = [
        nn.Sequential(stage, AdBlock(width))
        for stage, width in zip(_resnet_stages(pretrained=pretrained), WIDTHS, strict=True)
    ]
    return nn.Sequential(Normalised(with_traces=True), merge, LinkNet34(stages, AdBlock(512)))

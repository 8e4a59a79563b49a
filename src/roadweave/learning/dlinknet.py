"""D-LinkNet-34 (Zhou, Zhang and Wu 2018): the field's usual model, and the yardstick for speed."""

from torch import Tensor, nn

from roadweave.learning.layers import Outputs, Stages, conv_block, timm_model


def _decoder(inputs: int, outputs: int) -> nn.Sequential:
    narrow = inputs // 4
    return nn.Sequential(
        conv_block(inputs, narrow, 1),
        nn.ConvTranspose2d(narrow, narrow, 3, stride=2, padding=1, output_padding=1),
        nn.BatchNorm2d(narrow),
        nn.ReLU(inplace=True),
        conv_block(narrow, outputs, 1),
    )


class DLinkNet(nn.Module):
    """A ResNet-34 encoder, a cascade of dilated convolutions, and LinkNet's additive decoder."""

    def __init__(self, *, pretrained: bool) -> None:
        super().__init__()
        resnet = timm_model("resnet34.a1_in1k", "conv1", pretrained=pretrained)
        first = nn.Sequential(resnet.conv1, resnet.bn1, resnet.act1, resnet.maxpool, resnet.layer1)
        self.encoder = Stages([first, resnet.layer2, resnet.layer3, resnet.layer4])
        self.cascade = Stages(
            nn.Sequential(nn.Conv2d(512, 512, 3, padding=dilation, dilation=dilation), nn.ReLU(inplace=True))
            for dilation in (1, 2, 4, 8)
        )
        self.decoders = nn.ModuleList([_decoder(512, 256), _decoder(256, 128), _decoder(128, 64)])
        self.head = nn.Sequential(
            _decoder(64, 64),
            nn.ConvTranspose2d(64, 32, 4, stride=2, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(32, 32, 3, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(32, 1, 3, padding=1),
        )

    def forward(self, channels: Tensor) -> Outputs:
        """Road logits; it measures no widths."""
        *skips, deepest = self.encoder(channels)
        features = sum(self.cascade(deepest), deepest)
        for decoder, skip in zip(self.decoders, reversed(skips), strict=True):
            features = decoder(features) + skip
        return Outputs(self.head(features), None)

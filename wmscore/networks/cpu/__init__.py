"""Faster convolutions for x86 processors. They compute what `layers.Conv` does."""

from torch import nn

from wmscore.networks.cpu import onednn, winograd
from wmscore.networks.layers import Conv


def swap_convolutions(network: nn.Module) -> None:
    """Replaces each `Conv`, where this torch and this processor have a faster one for its dtype."""
    for name, layer in network.named_children():
        if not isinstance(layer, Conv):
            swap_convolutions(layer)
        elif onednn.supports(layer.weight.dtype):
            weight, bias = layer.weight.detach(), layer.bias.detach()
            network.add_module(
                name,
                winograd.Winograd(weight, bias, layer.padding, layer.relu)
                if winograd.suits(weight, layer.stride)
                else onednn.Convolution(weight, bias, layer.stride, layer.padding, layer.relu),
            )

"""What lenses, light and sensors do to any scene, live or not."""

import torch
from torch import Tensor

from facegate_export.training.augment.fields import chance, normal, ramp, smooth_noise, uniform


def grey(images: Tensor) -> Tensor:
    red, green, blue = images.split(1, 1)
    return 0.299 * red + 0.587 * green + 0.114 * blue


def saturate(images: Tensor, amount: Tensor) -> Tensor:
    return torch.lerp(grey(images), images, amount)


def blur(images: Tensor, sigma: Tensor) -> Tensor:
    """Gaussian, with its own width for each image and axis, as two matrix products."""

    def kernel(length: int) -> Tensor:
        index = torch.arange(length, device=images.device)
        width = (sigma * uniform(images, 0.6, 1.4)).clamp(min=0.05)
        exponents = -((index[:, None] - index) / width).square() / 2
        # Far tails would be denormal numbers, which are very slow on a CPU.
        return exponents.masked_fill(exponents < -20, -torch.inf).softmax(-1)

    return kernel(images.shape[2]) @ images @ kernel(images.shape[3]).mT


def cheap_camera(images: Tensor, max_blur: float) -> Tensor:
    images = blur(images, max_blur * uniform(images, 0.1, 1) ** 2 * chance(images, 0.4))
    off_colour = chance(images, 0.7)
    images = saturate(images, (1 + off_colour * uniform(images, -0.4, 0.3)) * chance(images, 0.94))
    exposure = uniform(images, -0.5, 0.25) - 0.7 * chance(images, 0.08)
    light = exposure + uniform(images, -0.08, 0.08, channels=3) + ramp(images) * uniform(images, 0, 0.4)
    images = images * (light * off_colour).exp() + off_colour * uniform(images, -0.04, 0.08)
    return (images + torch.randn_like(images) * uniform(images, 0, 0.03) * chance(images, 0.3)).clamp(0, 1)


def hard_light(images: Tensor) -> Tensor:
    """Infrared, backlight, darkness, patchy light and haze."""
    images = torch.lerp(
        images, torch.lerp(grey(images), images[:, :1], uniform(images, 0.2, 0.75)), chance(images, 0.1)
    )
    backlit = chance(images, 0.12)  # a steep curve sinks faces into shadow and keeps the highlights
    gamma = torch.lerp(normal(images, 0.22).exp(), uniform(images, 1.6, 2.8), backlit)
    dark = chance(images, 0.1) * (1 - backlit)
    light = dark * uniform(images, -1.8, -0.5) + (0.4 * smooth_noise(images, 4) - 0.15) * chance(images, 0.3)
    haze = uniform(images, 0, 0.55) * chance(images, 0.2) * (1 - dark)
    return torch.lerp(images.clamp(min=1e-4) ** gamma * light.exp(), uniform(images, 0.2, 0.9), haze).clamp(0, 1)

"""Simulated attacks. They are trained on, and never count in a result."""

import torch
from torch import Tensor

from facegate_export.training.augment.fields import chance, coordinates, ramp, smooth_noise, uniform
from facegate_export.training.augment.optics import blur, saturate


def recapture(faces: Tensor, bezel_share: float = 0.25) -> Tensor:
    """As if printed or shown on a screen, and filmed again."""
    screen = chance(faces, 0.5)
    shown = _interfere(_reproduce(blur(faces, uniform(faces, 0, 1.3)), screen), screen)
    reflection = blur(shown.roll(5, 0).mT, uniform(faces, 0.5, 4))
    streak = (ramp(faces) + 0.2 * smooth_noise(faces, 4) - uniform(faces, -0.8, 0.8)) / uniform(faces, 0.05, 0.5)
    shown = shown + reflection * uniform(faces, 0.08, 0.35) * chance(faces, 0.4)
    shown = shown + (-streak.square().clamp(max=20)).exp() * uniform(faces, 0.08, 0.4) * chance(faces, 0.3)

    x, _ = coordinates(faces)
    outside = (x + 0.15 * ramp(faces) + uniform(faces, -0.15, 0.15)).abs() - uniform(faces, 0.65, 1.0)
    bezel = torch.lerp(uniform(faces, 0.03, 0.2), uniform(faces, 0.65, 1), chance(faces, 0.5))
    surround = torch.where(outside > uniform(faces, 0.03, 0.25), reflection, bezel)
    return torch.lerp(shown, surround, (outside > 0) * chance(faces, bezel_share)).clamp(0, 1)


def hold_up(views: Tensor, behind: Tensor) -> Tensor:
    """Wide views on a sheet, phone or tablet, which the person `behind` holds."""
    x, y = (axis + uniform(views, 0, 0.03) * smooth_noise(views, 3) for axis in coordinates(views))
    roll = uniform(views, -0.18, 0.18)
    x, y = x + roll * y + uniform(views, -0.08, 0.08), y - roll * x + uniform(views, -0.2, 0.08)
    x, y = x * (1 + y * uniform(views, -0.1, 0.1)), y * (1 + x * uniform(views, -0.1, 0.1))
    half_width = uniform(views, 0.36, 0.8)
    half_height = (half_width * uniform(views, 1, 2)).clamp(min=0.55)
    corner = uniform(views, 0, 0.15) * chance(views, 0.5)
    outside = torch.hypot((x.abs() - half_width + corner).relu(), (y.abs() - half_height + corner).relu()) - corner

    picture = torch.lerp(views, recapture(views, bezel_share=0), uniform(views))
    bezel = torch.lerp(uniform(views, 0.02, 0.25), uniform(views, 0.55, 1), chance(views, 0.45))
    bezel = bezel + uniform(views, -0.03, 0.03, channels=3) + 0.05 * ramp(views)
    thickness = uniform(views, 0.02, 0.18) * chance(views, 0.7)
    scene = torch.lerp(picture, bezel, (50 * outside).clamp(0, 1))
    scene = torch.lerp(scene, behind, (50 * (outside - thickness)).clamp(0, 1))

    middle = views.shape[2] // 2
    skin = behind[..., middle : middle + 8, middle - 8 : middle + 8].mean((2, 3), keepdim=True)
    past_edge = (1 - 2 * chance(views, 0.5)) * x - half_width - thickness
    return _with_fingers(scene, past_edge, y - uniform(views, -0.2, 0.5), skin).clamp(0, 1)


def _reproduce(faces: Tensor, screen: Tensor) -> Tensor:
    """The colours and contrast of paper, or of a screen."""
    shown = saturate(faces, torch.lerp(uniform(faces, 0.4, 1.2), uniform(faces, 0.7, 1.4), screen)).clamp(1e-4, 1)
    shown = shown ** (uniform(faces, -0.45, 0.35) + uniform(faces, -0.15, 0.15, channels=3)).exp()
    black = uniform(faces, 0.02, 0.22) + uniform(faces, 0, 0.05, channels=3)
    white = uniform(faces, 0.7, 1.0) + screen * uniform(faces, 0, 0.45)
    shown = black + (white - black) * shown
    shown[:, 2:] *= 1 + screen * uniform(faces, 0, 0.22)
    return shown


def _interfere(shown: Tensor, screen: Tensor) -> Tensor:
    """Moiré, and the grain of paper."""
    for _ in range(2):
        phase = ramp(shown) * uniform(shown, 2.5, 5.1).exp() + smooth_noise(shown, 3) * uniform(shown, 0, 9)
        waves = torch.sin(phase + screen * uniform(shown, 0, 3, channels=3))
        shown = shown * (1 + waves * uniform(shown, 0.015, 0.09) * chance(shown, 0.45))
    grain = blur(torch.randn_like(shown[:, :1]), uniform(shown, 0.3, 1))
    return shown + (1 - screen) * grain * uniform(shown, 0, 0.05)


def _with_fingers(scene: Tensor, past_edge: Tensor, below_first: Tensor, skin: Tensor) -> Tensor:
    held = chance(scene, 0.6)
    for finger in range(4):
        along = (past_edge - uniform(scene, 0, 0.12)) / uniform(scene, 0.12, 0.25)
        across = (below_first - 0.15 * finger + 0.04 * along) / 0.07
        depth = (1 - along.square() - across.square()).clamp(0, 1)
        scene = torch.lerp(scene, skin * (0.6 + 0.5 * depth), (4 * depth).clamp(max=1) * held * chance(scene, 0.8))
    return scene

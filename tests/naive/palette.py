"""Slow reference implementations for color quantization."""

import numpy as np


def to_rgba(image):
    """Return a Pillow image, or an RGB or RGBA array, as RGBA floats."""
    pixels = np.asarray(image.convert("RGBA") if hasattr(image, "convert") else image, dtype=float)
    return pixels if pixels.shape[-1] == 4 else np.insert(pixels, 3, 255, axis=-1)


def blend_over_black_and_white(image):
    """Return six channels: RGB composited over black, then over white."""
    pixels = to_rgba(image)
    opacity = pixels[..., 3:] / 255
    over_black = pixels[..., :3] * opacity
    return np.concatenate([over_black, over_black + 255 * (1 - opacity)], axis=-1)


def compute_sq_errors(a, b):
    return ((blend_over_black_and_white(a) - blend_over_black_and_white(b)) ** 2).mean(axis=-1)


def compute_psnr(a, b):
    return 10 * np.log10(255**2 / compute_sq_errors(a, b).mean())


def compute_min_sq_errors(pixels, colors):
    """Return each pixel's error at its nearest color. Opaque pixels consider only opaque colors."""
    errors = compute_sq_errors(pixels[..., None, :], colors)
    errors[(to_rgba(pixels)[..., 3:] == 255) & (to_rgba(colors)[:, 3] < 255)] = np.inf
    return errors.min(axis=-1)


def to_oklab(srgb):
    """Convert through CIE XYZ, as in Ottosson's definition."""
    levels = np.asarray(srgb) / 255
    linear = np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
    linear_to_xyz = [
        [0.4124564, 0.3575761, 0.1804375],
        [0.2126729, 0.7151522, 0.0721750],
        [0.0193339, 0.1191920, 0.9503041],
    ]
    xyz_to_lms = [
        [0.8189330, 0.3618667, -0.1288597],
        [0.0329845, 0.9293119, 0.0361456],
        [0.0482003, 0.2643663, 0.6338517],
    ]
    lms_to_lab = [
        [0.2104543, 0.7936178, -0.0040720],
        [1.9779985, -2.4285922, 0.4505937],
        [0.0259040, 0.7827718, -0.8086758],
    ]
    return np.cbrt(linear @ np.transpose(linear_to_xyz) @ np.transpose(xyz_to_lms)) @ np.transpose(lms_to_lab)

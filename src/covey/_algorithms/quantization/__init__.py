"""Color quantization: palette fitting, remapping and dithering."""

"""Texel formats, sampling, images as files and pictures, and where wrong texels lie."""

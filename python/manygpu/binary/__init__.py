"""Reads wheels, ELF files, CUDA fatbins and HIP bundles, with no toolkit."""

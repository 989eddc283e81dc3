"""Pinned compilers and disassemblers, and the images and engines that run them."""

"""The kernels' Python face."""

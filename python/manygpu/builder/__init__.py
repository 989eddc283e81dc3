"""Turns the matrix into a wheel and its report."""

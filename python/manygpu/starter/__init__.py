"""Starts another project: the files under template/, with its name and the way to manygpu."""

"""The program that judges a case. It runs in the case's container, and never on the host."""

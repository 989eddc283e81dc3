"""What runs beside a project's code. It has the standard library, and no manygpu."""

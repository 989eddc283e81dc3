"""What noxfile.py needs to set itself up."""

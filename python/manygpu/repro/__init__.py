"""Cases that reproduce hardware and compiler bugs, and the images that run them."""

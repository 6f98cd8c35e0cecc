"""The devices, precision and ranks that training and evaluation run on."""

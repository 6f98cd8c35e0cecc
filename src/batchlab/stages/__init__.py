"""The stages of a run that read and write its folder. `experiment.py` puts them in order."""

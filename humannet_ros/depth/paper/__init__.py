"""Pre- and postprocessing of HumanNet's original networks, for `architecture: paper`."""

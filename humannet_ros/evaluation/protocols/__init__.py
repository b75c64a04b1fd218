"""The evaluation protocols: which frames of the data directory are run, and with which metrics."""

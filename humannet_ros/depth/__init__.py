"""The depth estimator: pre- and postprocessing around the clipping and reconstruction networks."""

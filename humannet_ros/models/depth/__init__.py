"""The depth estimator's clipping and reconstruction networks."""

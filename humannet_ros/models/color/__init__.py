"""The color estimator's detector, part model, lifting network and skinning network."""

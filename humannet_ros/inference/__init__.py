"""The network registry, weight files, and the OpenVINO and torch backends."""

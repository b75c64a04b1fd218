"""The samples and the loss of each network. `registry` describes the interface."""

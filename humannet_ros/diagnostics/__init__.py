"""Stream-level checks and remedy texts, shared by the node, the bag reader and the doctor."""

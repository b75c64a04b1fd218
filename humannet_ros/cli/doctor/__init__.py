"""`humannet doctor`: checks of a live camera, a bag or this host, each fault with its remedy."""

"""Static scenes: rooms, furniture, real backgrounds and camera placement."""

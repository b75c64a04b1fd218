"""Publishers of the perception node. A message is built only while it has a subscriber."""

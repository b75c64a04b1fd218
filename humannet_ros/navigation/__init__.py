"""Point clouds for a planner: obstacles, predicted paths and clearing rays."""

"""Body shapes, the rig, motion capture and pose sampling."""

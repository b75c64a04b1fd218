"""Frame sources for image files, directories of images and videos."""

"""The report on a recording, as JSON and HTML, and the terminal tables of all evaluations."""

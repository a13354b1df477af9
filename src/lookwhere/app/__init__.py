"""The command, the Python API, the demo and the web page."""

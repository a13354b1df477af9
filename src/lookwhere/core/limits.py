"""Sizes past which input is refused. Each lies well above real use."""

MAX_PIXELS = 250_000_000
MAX_REGIONS = 2_000  # in one photo
MAX_CHOICES = 1_000  # for one question
MAX_TEXT = 2_000  # characters of a question, an answer, a choice or a region's name
MAX_NESTING = 64  # levels of JSON or XML
MAX_UPLOAD = 50 * 2**20  # bytes

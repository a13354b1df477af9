"""Keywords, the four affinity measures, links and answer-led regions."""

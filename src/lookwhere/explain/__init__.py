"""Pictures and pages, drawn from answers."""

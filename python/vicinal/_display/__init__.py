"""How reports and graphs are shown to people, as text and as HTML."""

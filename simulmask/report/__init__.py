"""From finished runs to a page, figures and tables. No torch."""

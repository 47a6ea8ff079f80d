"""The pictures. Each function draws one, from results that are already worked out."""

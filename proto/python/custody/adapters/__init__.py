"""Custody behind other libraries' interfaces. Each module needs the extra that has its name."""

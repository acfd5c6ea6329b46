"""The broker's approved operations as tools, apart from any framework."""

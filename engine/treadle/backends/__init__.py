"""Backends make an agent think. The lifecycle around them is the same for all."""

"""What acts on a bridge: wind, traffic, ground motion, ambient forces and the weather.

A load that needs memory is an endless iterator over consecutive chunks. Each chunk includes both of its ends,
so its last row is the next chunk's first. Forces at stations have the shape (rows, 3, stations).
"""

"""Tests of each channel's health, on aligned rows. They know nothing of sites: `twin.health` sets them up."""

"""The trusted part of advboard, which reads, checks and scores submissions."""

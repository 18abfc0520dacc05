"""The methods that imgfeat is compared with, built from their own libraries, and the scoring.

Nothing here imports imgfeat, so that a fault in it cannot reach the peers or the scores.
"""

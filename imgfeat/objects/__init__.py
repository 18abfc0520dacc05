"""The objects of a label map: finding, separating, outlining, measuring and scoring them.

Every map here has the axes (plane, row, col), and an image is a volume of one plane.
"""

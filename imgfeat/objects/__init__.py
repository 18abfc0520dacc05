"""Connected objects of a label map: finding, outlining, measuring and writing them."""

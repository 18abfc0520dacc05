"""The fused tile path: filters, network, classifier and smoothing over cached rows."""

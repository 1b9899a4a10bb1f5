"""A shortcut past the screen: one pass over all the fields, windows and partitions of a batch.

It finds the few spans and fields that need a closer look. Its sums are never below the screen's, so it changes no
verdict: they start earlier, give no weight to neighbours, and take for each value the most evidence among kindred
faults and nearby levels.
"""

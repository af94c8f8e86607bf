"""What the releases promised: all that their manuals show, and the data that they stored.

Nothing here imports or pins anything else of simulmask.
"""

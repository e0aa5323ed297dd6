"""Limits that the command line also checks, before it imports anything heavy."""

# Fewer vertices than this cannot hold a bone's shape, or tell its ends apart.
MIN_VERTICES = 50
# In mm. More would leave no anatomy.
MAX_BLUR = 10.0

"""The sizes that keep products of codes within 16 bits. `codes.py` has the argument."""

LEVELS = 90  # the greatest value: two products of twice this with itself are under 2¹⁵
SEGMENT, LONGEST_HALF = 64, 178  # before rounding, which adds up to √32 / 2

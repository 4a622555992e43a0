"""The tables that SQL defines, and the frames that their queries read."""

"""The job behind `verify`, with its checks for each kind of result."""

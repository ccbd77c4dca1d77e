"""The points, boxes and outlines of any format, as a mask and as plants."""

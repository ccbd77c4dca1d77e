"""What every command needs: output folders, text and tables, the parallel map, errors and the console."""

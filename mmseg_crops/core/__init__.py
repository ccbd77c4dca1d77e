"""What every command needs: output folders."""

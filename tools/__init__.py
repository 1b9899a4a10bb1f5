"""What draws and generates parts of the manual."""

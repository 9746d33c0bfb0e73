"""What sections are built from: tables and charts, as plain data."""

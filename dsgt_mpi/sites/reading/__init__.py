"""From a site's file or table to columns of numbers and levels."""

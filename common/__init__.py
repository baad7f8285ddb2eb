"""What several parts of dimflow need: errors, atomic files and text reading."""

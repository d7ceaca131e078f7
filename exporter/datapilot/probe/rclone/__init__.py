"""Rclone mount daemons: find, read, start, drain and end them. No mount is ever touched from here."""

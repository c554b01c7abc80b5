"""From a web server's access log to rows of `request` features."""

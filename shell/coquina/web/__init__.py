"""Pages and services over HTTP. They need the extra `web`."""

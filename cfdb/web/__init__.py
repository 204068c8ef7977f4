"""The HTTP service and its page. They need the extra `serve`."""

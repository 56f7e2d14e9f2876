"""The registry browser: files for a page that calls the services' own operations. Private."""

from gridcontainer.web._hosts import is_rebound
from gridcontainer.web._pages import plugin_names, shell, static_file, wants_page

__all__ = ["is_rebound", "plugin_names", "shell", "static_file", "wants_page"]

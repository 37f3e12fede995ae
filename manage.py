#!/usr/bin/env python
import os
import sys

from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line

from krebs_site.launcher import LaunchError

if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "krebs_site.settings")
    try:
        from krebs_site.launcher.servers import embedded_servers

        with embedded_servers():
            execute_from_command_line(sys.argv)
    except (LaunchError, ImproperlyConfigured) as error:
        sys.exit(f"Error: {error}")

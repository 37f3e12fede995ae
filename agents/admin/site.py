from django.contrib import admin
from django.contrib.auth import admin as django_people  # noqa: F401
from django.contrib.auth.models import Group, User

admin.site.site_header = admin.site.site_title = "Krebs console"
admin.site.index_title = "Policies, requests and records"
# Django's pages for these would change access with no audit entry. The People page does it through the actions.
admin.site.unregister([User, Group])

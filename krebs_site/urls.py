import pkgutil
from importlib import import_module

from django.contrib import admin
from django.urls import include, path

from krebs_site import dashboard
from krebs_site.health import healthz

pages = [import_module(found.name) for found in pkgutil.iter_modules(dashboard.__path__, "krebs_site.dashboard.")]

urlpatterns = [
    path("healthz", healthz, name="healthz"),
    *(pattern for page in pages for pattern in getattr(page, "urlpatterns", [])),
    path("admin/", admin.site.urls),
    path("", include("krebs_site.api.urls")),
]

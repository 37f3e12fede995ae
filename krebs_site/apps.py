from django.apps import AppConfig


class SiteConfig(AppConfig):
    name = "krebs_site"
    verbose_name = "Krebs"

    def ready(self) -> None:
        from krebs_site import celery, checks  # noqa: F401

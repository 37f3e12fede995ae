"""The pages, a module each. The `urlpatterns` of every module here are served."""

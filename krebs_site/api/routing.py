from django.urls import path

from krebs_site.api.sockets import RunEvents

websocket_urlpatterns = [path("ws/v1/runs/<uuid:run_id>/", RunEvents.as_asgi())]

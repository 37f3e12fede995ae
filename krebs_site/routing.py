from channels.generic.websocket import AsyncWebsocketConsumer
from channels.routing import URLRouter
from channels.sessions import SessionMiddlewareStack
from django.urls import path, re_path

from krebs_site.api import routing as api
from krebs_site.dashboard.shell.discovery import collect
from krebs_site.dashboard.shell.sockets import PageSocket


class NoSuchSocket(AsyncWebsocketConsumer):
    async def connect(self) -> None:
        await self.close()


nothing = re_path("", NoSuchSocket.as_asgi())
pages = URLRouter([path("", PageSocket.as_asgi()), *collect("socket_urlpatterns"), nothing])

# Only pages' sockets see the session. The API's take a token.
websocket_urlpatterns = [path("ws/pages/", SessionMiddlewareStack(pages)), *api.websocket_urlpatterns, nothing]

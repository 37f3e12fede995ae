from http.client import HTTPConnection, HTTPException
from urllib.parse import urlsplit


def is_ok(url: str) -> bool:
    """Whether a server on this machine answers 200. No proxy from the environment is asked."""
    address = urlsplit(url)
    connection = HTTPConnection(address.netloc, timeout=10)
    try:
        connection.request("GET", address.path, headers={"Host": "localhost"})
        return connection.getresponse().status == 200
    except (OSError, HTTPException):
        return False
    finally:
        connection.close()

import argparse

from .server import ScriptedModel

parser = argparse.ArgumentParser(description="A scripted stand-in for the model providers' APIs.")
parser.add_argument("--port", type=int, default=0, help="default: any free port")
with ScriptedModel(parser.parse_args().port, keep_bodies=False) as server:
    print(server.url, flush=True)
    server.serve_forever()

"""A webhook on loopback, and a Prefect block that posts alerts to it."""

import json
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def alerts():
    """Yields the block's name, and the list that receives each alert's subject and body."""
    from prefect.blocks.notifications import CustomWebhookNotificationBlock

    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(
                json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"]
            )
            self.send_response(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        name, url = f"hook-{uuid.uuid4().hex}", f"http://127.0.0.1:{server.server_port}"
        payload = {"text": "{{subject}}\n{{body}}"}
        CustomWebhookNotificationBlock(name=name, url=url, json_data=payload).save(name)
        try:
            yield f"custom-webhook/{name}", received
        finally:
            server.shutdown()
